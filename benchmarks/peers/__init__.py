"""Scripts that run in the peers' own environments, and print one line of JSON last."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

HOME = Path(os.environ.get("JAXELM_PEERS", Path(__file__).parents[2] / ".peers"))
PEERS = {
    "pele": ("3.12", ["pele==0.1.2"]),
    "topsearch": ("3.11", ["topsearch==0.0.3", "numpy<2"]),
    "codac": ("3.11", ["codac==2.1.2"]),
}


def interpreter(peer):
    """The Python of a peer's environment, which is made on first use."""
    python, (version, packages) = HOME / peer / "bin" / "python", PEERS[peer]
    if not python.exists():
        base = shutil.which(f"python{version}")
        if base is None:
            raise SystemExit(f"{peer} needs python{version} on the PATH.")
        subprocess.run([base, "-m", "venv", HOME / peer], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def run(peer, *arguments):
    """One job, on one thread, in a scratch folder since the peers write logs."""
    command = [interpreter(peer), Path(__file__).with_name(f"with_{peer}.py"), *map(str, arguments)]
    single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(command, cwd=scratch, env=single, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])

import subprocess
import sys

import jaxelm


def run(folder, *arguments):
    command = [sys.executable, "-m", "jaxelm", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_demo_prints_and_writes_without_overwriting(tmp_path):
    (tmp_path / "jaxelm-demo.png").write_text("earlier")
    result = run(tmp_path, "demo", "--max-time", "15")
    assert result.returncode == 0, result.stderr
    assert "203.4492" in result.stdout
    assert (tmp_path / "jaxelm-demo.png").read_text() == "earlier"
    assert (tmp_path / "jaxelm-demo-2.png").read_bytes().startswith(b"\x89PNG")
    assert jaxelm.load(tmp_path / "jaxelm-demo-2.npz").minima["means"].shape[1:] == (3, 4)


def test_a_missing_folder_is_one_line_before_any_work(tmp_path):
    result = run(tmp_path, "demo", "--out", "missing/map")
    assert result.returncode == 1
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert "existing folder" in result.stderr

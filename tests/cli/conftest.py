import sys

import pytest

import jaxelm
from jaxelm import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder. Returns its code and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaxelm, "use_all_cores", lambda _: 1, raising=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jaxelm", *line.split()])
        try:
            code = cli.main() or 0
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run

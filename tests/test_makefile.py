"""Which Python `make` takes, and when it makes `.venv` again. Nothing is installed: make only says what it would do."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MAKE = shutil.which("make")
pytestmark = pytest.mark.skipif(not MAKE, reason="needs make")
# It runs what it is given as this Python does, but claims another version.
IMPOSTOR = """#!{python}
import sys
sys.version_info = {version}
if sys.argv[1] == "-V":
    print("Python %d.%d" % sys.version_info)
if "-c" in sys.argv:
    exec(sys.argv[-1])
"""


@pytest.fixture
def make(tmp_path):
    """Runs make where the only Pythons are those given, by their paths and versions."""
    shutil.copy(Path(__file__).parents[1] / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()

    def run(pythons, *words):
        for name, version in pythons.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(IMPOSTOR.format(python=sys.executable, version=version))
            path.chmod(0o755)
        if (tmp_path / ".venv").exists():
            (tmp_path / ".venv" / ".installed-").touch()
        command = [MAKE, "--dry-run", "test", *words]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": f"{tmp_path}/bin"}, capture_output=True, text=True)

    return run


def test_an_old_python3_is_passed_over_for_a_newer_one(make):
    assert "python3.11 -m venv" in make({"bin/python3": (3, 9), "bin/python3.11": (3, 11)}).stdout


@pytest.mark.parametrize(("words", "found"), [([], "python3 is Python 3.10"), (["PYTHON=other"], "other is missing")])
def test_with_no_suitable_python_it_stops_at_once_and_says_so(make, words, found):
    done = make({"bin/python3": (3, 10)}, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"needs Python 3.11 or later, and {found}" in done.stderr


@pytest.mark.parametrize(
    ("in_venv", "words", "is_made_again"),
    [
        ((3, 10), [], True),
        ((3, 11), [], False),
        ((3, 11), ["PYTHON=python3.11"], False),
        ((3, 11), ["PYTHON=python3"], True),
    ],
)
def test_the_venv_is_kept_unless_it_is_too_old_or_another_python_is_named(make, in_venv, words, is_made_again):
    planned = make({"bin/python3": (3, 12), "bin/python3.11": (3, 11), ".venv/bin/python": in_venv}, *words).stdout
    assert "pytest" in planned
    assert ("python3 -m venv --clear" in planned, "pip install" in planned) == (is_made_again, is_made_again)

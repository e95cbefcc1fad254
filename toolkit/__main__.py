"""`python -m toolkit lab`, `doctor`, `record` and `record-resources`."""

import argparse
import os
import shutil
import sys
from itertools import takewhile
from pathlib import Path

from .paths import data_path, packaged_path


def copy_notebooks(folder: Path) -> None:
    """A notebook that is there already is the user's, and stays."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in Path(packaged_path("notebooks")).glob("*.ipynb"):
        if not os.path.lexists(folder / notebook.name):
            shutil.copyfile(notebook, folder / notebook.name)


def _with_defaults(jupyter_options: list[str]) -> list[str]:
    """Jupyter refuses an option that is given twice, so ours give way to the user's, however those are spelt."""
    defaults = {"ip": "--ip=127.0.0.1", "default_url": "--LabApp.default_url=/lab/tree/01-tour.ipynb"}
    if os.geteuid() == 0:  # as in most ROCm containers
        defaults["allow_root"] = "--allow-root"
    names = (word.partition("=")[0].lstrip("-") for word in jupyter_options if word.startswith("-"))
    given = {name.rpartition(".")[2].replace("-", "_") for name in names}
    return [*(option for name, option in defaults.items() if name not in given), *jupyter_options]


def lab(folder: Path, jupyter_options: list[str]) -> None:
    from .ui.live_chart import bundle

    copy_notebooks(folder)
    bundle()  # now, so that the first chart need not wait for it
    os.chdir(folder)
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *_with_defaults(jupyter_options)])


def record_sweeps(names: list[str], folder: Path) -> None:
    from .studies.sweeps import SWEEPS, record

    for name in names or SWEEPS:
        print(record(name, folder), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m toolkit")
    commands = parser.add_subparsers(dest="command", required=True)
    opening = commands.add_parser(
        "lab", help="copy the notebooks to a folder and open them; other options go to JupyterLab"
    )
    opening.add_argument("folder", nargs="?", type=Path, default=Path("gpu-geometry-notebooks"))
    commands.add_parser("doctor", help="check the set-up, the timer and every shipped kernel")
    recording = commands.add_parser("record", help="measure the studies on this GPU, for machines that have none")
    recording.add_argument("studies", nargs="*", help="by default all")
    recording.add_argument("--out", type=Path, default=Path(data_path("sweeps")))
    commands.add_parser(
        "record-resources", help="compile every shipped kernel with hipRTC and NVRTC, and save what it uses"
    )
    return parser


def main() -> int:
    parser, ours = _parser(), sys.argv[1:]
    if ours[:1] == ["lab"]:  # from the first option on, all is JupyterLab's, or `--port 8899` would name a folder
        ours = list(takewhile(lambda word: not word.startswith("-") or word in ("-h", "--help"), ours))
    options, rest = parser.parse_args(ours), sys.argv[1 + len(ours) :]
    try:
        if options.command == "doctor":
            from .doctor import doctor

            return min(doctor(), 1)
        if options.command == "lab":
            lab(options.folder, rest)
        elif options.command == "record":
            record_sweeps(options.studies, options.out)
        else:
            from .studies.compiled import record_resources

            record_resources(Path(data_path("kernel-resources.csv")))
    except (RuntimeError, ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())

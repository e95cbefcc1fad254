"""Run any command on the stand-in: `python -m tests.rocm.run gfx942 python -m toolkit doctor`."""

import argparse
import os

from .installation import TARGETS, environment

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.rocm.run", description=__doc__)
    parser.add_argument("devices", help=f"one of {', '.join(TARGETS)}, or several with commas between")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    os.execvpe(given.program, [given.program, *given.arguments], environment(given.devices))

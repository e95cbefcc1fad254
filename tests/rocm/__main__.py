"""`make test-rocm`: one run of pytest for each GPU of the stand-in, and one for ROCm 7's compiler and set-up."""

import argparse
import os
import subprocess
import sys
import time

from .installation import ROOT, environment

ON_EVERY_GPU = ["tests/rocm/every_gpu", "tests/runtime/test_waves.py", "tests/experiment/test_placement.py"]
ON_EACH_FAMILY = ["tests/rocm/every_gpu", "tests/runtime", "tests/jobs", "tests/experiment", "tests/arrays"]
COMPLETE_PROGRAM = "tests/test_package.py::test_a_pages_links_lead_somewhere_and_its_examples_run[sources.md]"
TUTORIAL = "tests/test_package.py::test_the_tutorials_line_to_paste_fits_its_file"
# What these test is the same whatever the GPU, so they are shared out.
TESTS = {
    "gfx90a": [*ON_EACH_FAMILY, "tests/studies", COMPLETE_PROGRAM],
    "gfx942": [*ON_EVERY_GPU, "tests/rocm/one_gpu", TUTORIAL],
    "gfx1100": [*ON_EACH_FAMILY, "tests/studies", COMPLETE_PROGRAM],
    "gfx1201": [*ON_EVERY_GPU, "tests/worker", "tests/ui/test_explorer.py"],
}
# The tests beside this file set themselves up.
SET_UP = "set-up"
PYTEST = [sys.executable, "-m", "pytest", "-q", *"-n auto --maxprocesses 8 --dist worksteal".split()]


def passes(part):
    if part == SET_UP:
        words = sorted(ROOT.parent.glob("tests/rocm/test_*.py"))
        variables = os.environ | {"TOOLKIT_HIPRTC": environment("gfx942")["TOOLKIT_HIPRTC"]}
    else:
        words, variables = ["-m", "not emulator and not compilers", *TESTS[part]], environment(part)
    return subprocess.run([*PYTEST, *words], cwd=ROOT.parent, env=variables).returncode == 0


def main():
    known = [*TESTS, SET_UP]
    parser = argparse.ArgumentParser("python -m tests.rocm", description=__doc__)
    parser.add_argument("parts", nargs="*", default=known, help=f"by default all: {' '.join(known)}")
    parts = parser.parse_args().parts
    if unknown := set(parts) - set(known):
        parser.error(f"there is no part {', '.join(sorted(unknown))}: choose from {' '.join(known)}")
    failed = []
    for part in parts:
        print(f"--- {part}", flush=True)
        start = time.monotonic()
        if not passes(part):
            failed.append(part)
        print(f"--- {part} took {time.monotonic() - start:.0f} s")
    return f"Failed: {' '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())

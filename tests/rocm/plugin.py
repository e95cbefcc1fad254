"""What changes for every test when pytest runs on the stand-in."""

import os

import pytest

# By test name. Each is something that the stand-in cannot do, and never a way round a failure.
BEYOND_THE_STAND_IN = {
    "test_more_than_2_to_the_31_elements": "it would take the interpreter many minutes",
    "test_cupy_arrays_stay_on_their_streams": "it would take the interpreter many minutes",
    "test_a_disturbed_row_cannot_win_and_is_measured_again": "each process has devices of its own",
}


def pytest_configure(config):
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ["STAND_IN_PCI_DOMAIN"] = worker.removeprefix("gw")  # or they would wait for each other's GPU lock


def pytest_runtest_setup(item):
    if reason := BEYOND_THE_STAND_IN.get(getattr(item, "originalname", None)):
        pytest.skip(f"not on the stand-in: {reason}")


@pytest.fixture(scope="session")
def _unknown_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("stand-in") / "unknown.log"
    os.environ["STAND_IN_LOG"] = str(path)
    return path


@pytest.fixture(autouse=True)
def _nothing_unknown(_unknown_log):
    """A worker that the stand-in stopped gives a crashed row, which must not pass for a kernel's own fault."""
    _unknown_log.write_text("")
    yield
    assert not _unknown_log.read_text()

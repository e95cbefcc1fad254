import threading
from functools import partial

import pytest

from toolkit.runtime.timing import gpu_lock

first, second = (partial(gpu_lock.one_gpu, bus_id) for bus_id in ("0000:01:00.0", "0000:02:00.0"))


@pytest.mark.parametrize(
    ("other", "waits"), [(first, True), (second, False), (gpu_lock.all_gpus, True)], ids=["same", "other", "program"]
)
def test_only_work_that_may_share_the_gpu_waits(other, waits, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_lock, "_FOLDER", tmp_path)
    entered = threading.Event()

    def enter():
        with other():
            entered.set()

    with first():
        threading.Thread(target=enter, daemon=True).start()
        assert entered.wait(0.2 if waits else 60) != waits
    assert entered.wait(60)

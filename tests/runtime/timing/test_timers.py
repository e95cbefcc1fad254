import time

import pytest

from toolkit.runtime.service import Service
from toolkit.runtime.timing import timers

pytestmark = pytest.mark.gpu


def test_the_gate_hides_the_host(backend):
    service = Service(backend)
    timer = timers.GpuTimer(backend, service)

    def dawdle():
        time.sleep(0.01)
        service.run("empty", 1)

    assert timer.label == "gated events"
    assert 0 < min(timer.sample(lambda: None, dawdle, 5)) < 5000


def test_a_gate_that_does_not_hold_falls_back_to_plain_events(backend, monkeypatch):
    monkeypatch.setattr(timers, "GATE_POLLS", 0)
    service = Service(backend)
    timer = timers.GpuTimer(backend, service)
    assert (timer.label, timer.offset_us) == ("plain events", 0)
    assert min(timer.sample(lambda: None, lambda: service.run("empty", 1), 3)) > 0

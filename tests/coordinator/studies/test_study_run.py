from types import SimpleNamespace
from unittest.mock import Mock

from kinscore_coordinator.calls.exchange import TaskError
from kinscore_coordinator.studies import study_run


def test_a_burst_of_failures_is_not_final_until_it_has_lasted_but_a_refusal_is(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr(study_run, "time", clock)
    run = study_run.StudyRun(Mock(), None, SimpleNamespace(id="s", state="done"), [], [], [], {})
    full_disk = TaskError("a", "The disk is full.", "failed")
    assert not any(run.is_last_try("a", full_disk) for _ in range(10))
    assert run.is_last_try("b", TaskError("b", "No.", "refused"))
    clock.monotonic = lambda: 104.0
    assert run.is_last_try("a", full_disk)
    assert not run.is_last_try("c", full_disk)

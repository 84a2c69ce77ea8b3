"""Whatever befalls W&B, the trial goes on and its run is kept."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from losslab.tracking import client_process, courier
from losslab.tracking.wandb_tracker import WandbTracker
from tests.tracking.recorded import recorded_runs
from tests.tracking.trial import DETAILS, result, row, start

pytestmark = pytest.mark.usefixtures("service")
linux = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


def client_of(tracker) -> int:
    tracker._courier.wait()
    return tracker._courier._client._process.pid


def children(pid: int) -> list[int]:
    return [
        int(child)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child in path.read_text().split()
    ]


def assert_whole(run):
    assert (run.curve("epoch"), run.summary["test/f1"], run.exit_code) == ([1, 2, 3], 0.7, 0)


def test_a_failing_service_sends_runs_offline_for_a_while(study, service, monkeypatch, capfd):
    """One study meets every fault in turn, since each new client takes a second to start."""

    def run_trial(run_id):
        start(tracker := WandbTracker(timeout=3), study, run_id)
        tracker.finish(result(), DETAILS)
        return [line for line in capfd.readouterr().err.splitlines() if "/runs/" not in line]

    faults = {
        "bad-key": ("/", 401, "401"),
        "service-down": ("/", 503, "503"),
        "upload-refused": ("/files", 400, "refused"),
        "upload-stuck": ("/files", 503, "Timed out"),
    }
    now = 0.0
    monkeypatch.setattr(courier, "time", SimpleNamespace(monotonic=lambda: now))
    for run_id, (path, status, cause) in faults.items():
        service.refusals = {path: status}
        [line] = run_trial(run_id)
        assert cause in line
        assert line.endswith(f"logging offline. To upload: wandb sync {study}/wandb")

        assert run_trial(f"{run_id}-next") == []
        assert not list(study.glob("wandb/run-*-next"))  # it did not wait for the service again
        now += courier.RETRY_SECONDS

    runs = recorded_runs(study)
    assert len(runs) == 2 * len(faults)
    for run in runs:
        assert_whole(run)
    service.refusals = {}
    run_trial("recovered")
    assert_whole(service.runs["recovered"])


@linux
def test_a_run_survives_the_client(study):
    tracker = WandbTracker(mode="offline")
    for fault in ("core-dies", "client-hangs"):
        start(tracker, study, fault, until=2)
        client = client_of(tracker)
        if fault == "core-dies":
            [core] = children(client)
            os.kill(core, signal.SIGKILL)
        else:
            tracker._courier._client._patience = 0.2
            os.kill(client, signal.SIGSTOP)
        tracker.log_epoch(row(3))
        tracker.finish(result(), DETAILS)
        run = recorded_runs(study)[-1]
        assert run.id == fault
        assert_whole(run)


def test_a_client_that_cannot_start_costs_one_line(study, monkeypatch, capfd):
    monkeypatch.setattr(client_process.sys, "executable", str(study / "no-python"))
    tracker = WandbTracker()
    start(tracker, study)
    tracker.finish(result(), DETAILS)
    [line] = capfd.readouterr().err.splitlines()
    assert line.startswith("W&B: this run is not logged")


def test_a_killed_trial_is_reported_and_its_process_was_left_alone(study, service):
    script = f"""
import os, signal, sys
from pathlib import Path
from types import SimpleNamespace
from losslab.tracking.wandb_tracker import WandbTracker
from tests.tracking.trial import start

def state():
    return dict(os.environ), sys.exit, sys.excepthook, sys.stdout.write, [*map(signal.getsignal, (2, 15))]

before = state()
start(tracker := WandbTracker(), Path({str(study)!r}))
tracker._courier.wait()
assert state() == before and not {{"wandb", "torch"}} & set(sys.modules)
os.kill(os.getpid(), signal.SIGKILL)
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], timeout=120)
    assert ended.returncode == -signal.SIGKILL
    assert service.run_ended.wait(60)
    run = service.runs["r1"]
    assert (run.curve("epoch"), run.exit_code, run.summary["status"]) == ([1, 2, 3], 1, "interrupted")


@linux
def test_trials_share_a_client_that_keeps_nothing_open(study):
    held = []
    for index in range(12):
        start(tracker := WandbTracker(mode="offline"), study, f"r{index}")
        client = client_of(tracker)
        held.append((client, len(list(Path(f"/proc/{client}/fd").iterdir()))))
        if index != 5:  # one trial never says how it ended
            tracker.finish(result(), None)
    assert len(set(held)) == 1
    assert [run.exit_code for run in recorded_runs(study)] == [0] * 5 + [1] + [0] * 6

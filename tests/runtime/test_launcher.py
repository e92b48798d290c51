import os
import signal
import subprocess
import sys
import threading
import warnings
from functools import partial

import psutil
import pytest
import torch

from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console
from fce_core.training.launcher import process_group

CPU = torch.device("cpu")

# As users write it: with no `if __name__ == "__main__"`.
SCRIPT = """
import sys, threading
from pathlib import Path
import torch
from fce_core.training.launcher import process_group
from tests.runtime import test_launcher as tests

print("started", flush=True)
with process_group(getattr(tests, sys.argv[1]), [tests.CPU] * 2, Path(sys.argv[2])) as group:
    print(*tests.process_ids(group), flush=True)
    if sys.argv[1] == "hang":
        threading.Event().wait()
"""


def process_ids(group):
    return group.gather([torch.tensor([os.getpid()])]).tolist()


def chatter(group, device):
    console.print("a note")
    print("a line")
    warnings.warn("a warning", stacklevel=1)
    process_ids(group)


def hang(group, device):
    process_ids(group)
    threading.Event().wait()


def fail_in_last_rank(group, device):
    if group.rank == group.size - 1:
        raise ValueError("no such layer")
    process_ids(group)


def fail_at_the_end(group, device):
    process_ids(group)
    raise ValueError("too late")


def die(group, device):
    os.kill(os.getpid(), signal.SIGKILL)


class Unloadable:
    """Calls `function` in the process that unpickles it."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.fixture
def script(tmp_path):
    (file := tmp_path / "train.py").write_text(SCRIPT)
    (folder := tmp_path / "cwd").mkdir()
    (folder / "torch.py").write_text("raise SystemExit('the wrong torch')")
    started = []

    def start(work):
        process = subprocess.Popen(
            [sys.executable, file, work, tmp_path],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        assert process.stdout.readline() == "started\n"
        _, worker = map(int, process.stdout.readline().split())
        return process, worker

    yield start
    for process in started:
        process.kill()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_device_starts_nothing(tmp_path, monkeypatch):
    for module in ("loky", "loky.backend", "loky.backend.reduction"):
        monkeypatch.setitem(sys.modules, module, None)  # importing it now fails
    with process_group(die, [CPU], tmp_path) as group:
        assert process_ids(group) == [os.getpid()]


def test_a_script_runs_once_and_its_workers_print_nothing(script):
    leader, worker = script("chatter")
    assert leader.communicate(timeout=60) == ("", "")
    assert leader.returncode == 0 and has_ended(worker)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (Unloadable(__import__, "absent"), "A training process failed"),
        (Unloadable(os._exit, 3), "TerminatedWorkerError"),
    ],
)
def test_a_worker_that_cannot_start_is_named_before_the_block(tmp_path, work, cause):
    with pytest.raises(FceError, match=cause), process_group(work, [CPU] * 2, tmp_path):
        pytest.fail("the block ran")


@pytest.mark.parametrize(
    ("work", "size", "message"),
    [
        (partial(fail_in_last_rank), 3, "failed: ValueError: no such layer"),
        (fail_at_the_end, 2, "ValueError: too late"),
        (die, 2, "SIGKILL"),
    ],
)
def test_a_workers_failure_is_raised_in_the_leader(tmp_path, work, size, message):
    with (
        pytest.raises(FceError, match=message),
        process_group(work, [CPU] * size, tmp_path) as group,
    ):
        process_ids(group)
    assert not torch.distributed.is_initialized() and not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_leader_that_raises_ends_its_workers_and_keeps_its_error(tmp_path, error):
    with pytest.raises(error, match="mine"), process_group(hang, [CPU] * 2, tmp_path) as group:
        _, worker = process_ids(group)
        raise error("mine")
    assert has_ended(worker)


def test_ctrl_c_ends_every_rank_with_one_traceback(script):
    leader, worker = script("hang")
    os.killpg(leader.pid, signal.SIGINT)  # as a terminal does
    _, errors = leader.communicate(timeout=60)
    assert errors.count("Traceback") == 1 and "KeyboardInterrupt" in errors
    assert has_ended(worker)


def test_workers_do_not_outlive_a_killed_leader(script):
    leader, worker = script("hang")
    leader.kill()
    leader.communicate(timeout=60)  # the worker holds standard error open while it lives
    assert has_ended(worker)

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

from fce_core.evaluation.predictions import SERVED
from fce_core.runtime.device_locks import claimed
from tests.running import finished, stored


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * (torch.cuda.device_count() > 1)])
def test_two_processes_match_one(store, drawn, device):
    # An odd batch, so that the two shares are uneven.
    settings = {"device": device, "precision": "float32", "optimizer": "sgd", "batch_size": 15}
    before = set(psutil.Process().children(recursive=True))
    one, two = (finished(store, drawn, processes=count, **settings) for count in (1, 2))
    for a, b in zip(one.history, two.history, strict=True):
        assert a.train_images == b.train_images
        assert (b.train_loss, b.validation_loss) == pytest.approx(
            (a.train_loss, a.validation_loss), abs=1e-3
        )
    a, b = (stored(store, run.run)[SERVED] for run in (one, two))
    assert a.samples == b.samples and len(set(b.samples)) == two.split["test"].images
    print(f"probabilities differ by: {np.abs(a.probabilities - b.probabilities).max():.1e}")
    np.testing.assert_allclose(b.probabilities, a.probabilities, atol=1e-3)
    left = set(psutil.Process().children(recursive=True)) - before
    assert all("resource_tracker" in " ".join(process.cmdline()) for process in left)


def test_runs_take_different_devices_and_wait_when_none_is_free(tmp_path, monkeypatch):
    monkeypatch.setenv("FCE_DEVICE_LOCKS", str(tmp_path / "locks"))

    def use(count):
        with claimed(["gpu-a", "gpu-b"], count) as held:
            return held

    with ThreadPoolExecutor() as others:
        with claimed(["gpu-a", "gpu-b"], 1) as mine:
            both = others.submit(use, 2)
            assert (mine, others.submit(use, 1).result()) == (["gpu-a"], ["gpu-b"])
            time.sleep(0.3)
            assert not both.done()
        assert both.result() == ["gpu-a", "gpu-b"]

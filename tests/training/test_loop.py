import io

import numpy as np
import pytest
import torch

from fce_core import FceError, create_model, load_recipe
from fce_core.encoders.transform import InputSize, Transform
from fce_core.training.history import best_epoch
from fce_core.training.images import Images
from fce_core.training.loop import Trainer
from tests.making import TINY, cohort, tissue

TRANSFORM = Transform(size=InputSize(height=40, width=60), crop=32, mean=[0.5] * 3, std=[0.25] * 3)


def images(count, seed, flipped=False):
    targets = np.arange(count) % 2
    drawn = [tissue(seed + i, (60, 40), atypia=target) for i, target in enumerate(targets)]
    targets = 1 - targets if flipped else targets
    return Images(
        cohort({f"p{i}": ["ab"[t]] for i, t in enumerate(targets)}), np.stack(drawn), targets
    )


def trainer(recipe="default", validation=None, device="cpu", **settings):
    recipe = load_recipe(recipe, **TINY | {"batch_size": 8, "sampling": "shuffle"} | settings)
    torch.manual_seed(recipe.seed)
    network = create_model(recipe.model, pretrained=False)
    validation = validation or images(9, 100)
    return Trainer(network, recipe, TRANSFORM, 32, images(33, 0), validation, torch.device(device))


def weights(trained):
    return torch.cat([value.flatten().float() for value in trained.network.state_dict().values()])


def fitted(*arguments, **settings):
    (trained := trainer(*arguments, **settings)).fit()
    return trained


DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.mps.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_it_learns_and_records_each_epoch(device, precision):
    history = fitted(epochs=12, device=device, precision=precision).history
    assert [epoch.train_images for epoch in history] == [33] * 12
    assert history[-1].train_loss < history[0].train_loss
    assert history[-1].train_auc > 0.8 and best_epoch(history).validation_auc > 0.9


def test_a_seed_repeats_a_run():
    first, again, other = (
        weights(fitted("ecsanet-paper", sampling="augmix", seed=s)) for s in (1, 1, 2)
    )
    assert first.equal(again) and not first.equal(other)


def test_a_last_batch_of_one_does_not_break_batch_norm():
    # At 32 pixels the last feature map is 1×1, where batch norm refuses a single image.
    assert fitted(batch_size=16).history[0].train_images == 33


def test_it_stops_early_and_keeps_the_best_weights():
    trained = trainer("fce-paper", images(9, 100, flipped=True), epochs=40, early_stop=3)
    seen = []
    history = trained.fit(lambda t: seen.append(weights(t)))
    best = best_epoch(history).epoch
    assert len(history) == best + 3 < 40
    assert weights(trained).equal(seen[best - 1])


def test_the_rate_falls_on_a_plateau():
    history = fitted(
        "fce-paper", images(9, 100, flipped=True), epochs=8, plateau_patience=1
    ).history
    assert history[0].lr == 0.01 and history[-1].lr <= 0.001001


def test_the_time_cap_cuts_an_epoch_short():
    (epoch,) = fitted(max_minutes=1e-6).history
    assert epoch.cut_short and epoch.train_images == 8


def test_a_nan_loss_stops_with_a_message():
    with pytest.raises(FceError, match="loss became NaN"):
        fitted(lr=1e30, optimizer="sgd")


@pytest.mark.parametrize("recipe", ["default", "ecsanet-paper"])
def test_a_checkpoint_continues_to_the_same_weights(recipe):
    files = []

    def save(trained):
        torch.save(trained.state_dict(), file := io.BytesIO())
        files.append(io.BytesIO(file.getvalue()))

    (unbroken := trainer(recipe, epochs=4)).fit(save)
    resumed = trainer(recipe, epochs=4)
    resumed.load_state_dict(torch.load(files[1], weights_only=True))
    assert [e.train_loss for e in resumed.fit()] == [e.train_loss for e in unbroken.history]
    assert weights(resumed).equal(weights(unbroken))

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

from fce_core.data.augmentation import Augmentation
from fce_core.data.samples import Sample
from fce_core.data.sampling import draw_epoch
from fce_core.encoders.transform import InputSize, Transform
from tests.making import cohort, tissue

RNG = np.random.default_rng


@pytest.mark.parametrize("size", [(96, 64), (64, 96), (50, 50), (700, 456), (900, 40), (3, 2)])
def test_any_size_fits_the_input_size(size):
    assert InputSize(height=32, width=48).fit(tissue().resize(size)).shape == (32, 48, 3)


def test_a_square_image_is_mirrored_out_not_stretched():
    image = tissue(size=(32, 32))
    assert (InputSize(height=32, width=48).fit(image)[:, 8:40] == np.asarray(image)).all()


def test_the_paper_crop_is_torchvisions():
    from torchvision.transforms import v2

    image, stats = tissue(size=(700, 460)), {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.4)}
    ours = Transform(size=InputSize(height=256, width=390), crop=224, **stats)
    resized = image.resize((390, 256), Image.Resampling.BILINEAR)
    theirs = v2.Normalize(**stats)(v2.CenterCrop(224)(v2.ToImage()(resized)) / 255)
    actual = ours(ours.size.fit(image)[None], torch.device("cpu"))[0]
    torch.testing.assert_close(actual, theirs, atol=0.03, rtol=0)


def augmented(augmentation, images, mixed=False):
    return augmentation(images, torch.full([len(images)], mixed), torch.Generator().manual_seed(0))


def test_with_nothing_switched_on_a_crop_is_the_centre():
    images = torch.rand(2, 3, 40, 60)
    crops = augmented(Augmentation(32), images)
    torch.testing.assert_close(crops, images[:, :, 4:36, 14:46], atol=1e-4, rtol=0)


def test_flips_give_all_four_views():
    image = torch.rand(1, 3, 32, 32)
    crops = augmented(Augmentation(32, flips=True), image.repeat(40, 1, 1, 1))
    views = [image[0].flip(axes) for axes in ([], [1], [2], [1, 2])]
    found = [[crop.allclose(view, atol=1e-4) for view in views].index(True) for crop in crops]
    assert set(found) == {0, 1, 2, 3}


def test_rotation_stays_within_its_limit_and_keeps_scale():
    ramp = torch.linspace(0, 0.99, 100).expand(200, 3, 60, 100)
    crops = augmented(Augmentation(16, rotation=30), ramp)[:, 0]
    across, down = crops[:, 8, 9] - crops[:, 8, 8], crops[:, 9, 8] - crops[:, 8, 8]
    assert 27 < torch.atan2(down, across).rad2deg().abs().max() < 30.1
    torch.testing.assert_close(across.hypot(down), torch.full([200], 0.01), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "option",
    [{"crop": "random"}, {"crop": "random_resized"}, {"shift": 0.1}, {"zoom": 0.2}, {"shear": 10}],
)
def test_each_option_varies_from_image_to_image(option):
    first, second = augmented(
        Augmentation(32, **option), torch.rand(1, 3, 40, 60).repeat(2, 1, 1, 1)
    )
    assert not first.allclose(second, atol=0.01)


def test_augmix_touches_only_the_copies():
    images = torch.rand(2, 3, 32, 32)
    torch.manual_seed(0)
    crops = Augmentation(32)(images, torch.tensor([False, True]), torch.Generator())
    assert crops[0].allclose(images[0], atol=1e-4) and not crops[1].allclose(images[1], atol=0.01)


def test_balancing_gives_each_subtype_three_times_the_largest():
    counts = dict(
        zip(
            ["A", "F", "PT", "TA", "DC", "LC", "MC", "PC"],
            (80, 177, 76, 104, 603, 109, 143, 101),
            strict=True,
        )
    )
    samples = [Sample("", "any", subtype) for subtype, n in counts.items() for _ in range(n)]
    batches = draw_epoch(samples, "augmix", 3, 16, RNG(0))
    rows, mixed = (
        np.concatenate([getattr(b, part) for b in batches]) for part in ("rows", "mixed")
    )
    assert Counter(samples[row].subtype for row in rows) == dict.fromkeys(counts, 3 * 603)
    assert Counter(rows[~mixed]) == dict.fromkeys(range(len(samples)), 3)


def test_without_subtypes_balancing_is_by_class():
    samples = cohort({"p": ["a"] * 7 + ["b"] * 2})
    (batch,) = draw_epoch(samples, "augmix", 1, 99, RNG(0))
    assert Counter(samples[row].label for row in batch.rows) == {"a": 7, "b": 7}


def test_patients_are_drawn_equally_often():
    samples = cohort({"large": ["a"] * 900, "small": ["a"] * 100})
    (batch,) = draw_epoch(samples, "patients", 1, 1000, RNG(0))
    assert 450 < sum(samples[row].patient == "small" for row in batch.rows) < 550


def test_a_last_batch_of_one_joins_the_one_before():
    batches = draw_epoch(cohort({"p": ["a"] * 33}), "shuffle", 1, 16, RNG(0))
    assert [len(batch.rows) for batch in batches] == [16, 17]
    assert sorted(np.concatenate([batch.rows for batch in batches])) == list(range(33))

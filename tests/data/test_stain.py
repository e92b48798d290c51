import numpy as np
import pytest
import torch
import torchstain
from skimage import color

from fce_core.data.decoding import decode
from fce_core.data.stain import StainReference, jitter_stains
from fce_core.training.acceleration import lab_conversion
from tests.making import tissue


def batch(*images):
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


@pytest.fixture(scope="module")
def real(shared_data):
    names = ("SOB_B_A-14-22549G-100-019.png", "SOB_M_DC-14-13412-100-003.png")
    return [batch(decode(shared_data / "breakhis-png" / name).reduce(2)) for name in names]


def test_reinhard_agrees_with_torchstain(real):
    source, target = real
    theirs = torchstain.normalizers.ReinhardNormalizer(backend="torch")
    theirs.fit(target[0] * 255)
    ours = StainReference.fit("reinhard", [target]).apply(source)[0].permute(1, 2, 0) * 255
    # torchstain rounds down to whole grey levels.
    assert (ours - theirs.normalize(source[0] * 255) - 0.5).abs().max() < 0.6


def test_reinhard_agrees_with_the_formula_in_scikit_images_lab():
    source, target = np.asarray(tissue(1, atypia=0.4)), np.asarray(tissue(2, atypia=0.6))
    own, wanted = color.rgb2lab(source), color.rgb2lab(target)
    moved = (own - own.mean((0, 1))) / own.std((0, 1)) * wanted.std((0, 1)) + wanted.mean((0, 1))
    ours = StainReference.fit("reinhard", [batch(target)]).apply(batch(source))
    np.testing.assert_allclose(ours[0].permute(1, 2, 0), color.lab2rgb(moved), atol=2e-3)


def test_macenko_finds_the_stains_that_torchstain_does(real):
    theirs = torchstain.normalizers.MacenkoNormalizer(backend="torch")
    theirs.fit(real[1][0] * 255, Io=256)
    ours = torch.tensor(StainReference.fit("macenko", [real[1]]).values)
    torch.testing.assert_close(ours[:3], theirs.HERef, atol=0.03, rtol=0)
    torch.testing.assert_close(ours[3], theirs.maxCRef, atol=0, rtol=0.06)


@pytest.mark.parametrize("method", ["reinhard", "macenko"])
def test_normalising_undoes_a_change_of_stain(real, method):
    image, changed, reference = real[0], real[0] ** 1.4, StainReference.fit(method, [real[1]])
    left = (reference.apply(changed) - reference.apply(image)).abs().mean()
    assert left < (changed - image).abs().mean() / 4


@pytest.mark.parametrize("method", ["reinhard", "macenko"])
def test_flat_tiles_give_no_nan_and_leave_their_batch_alone(method):
    image = np.asarray(tissue())
    flat = [np.full_like(image, c) for c in ((255, 255, 255), (0, 0, 0), (200, 120, 170))]
    reference = StainReference.fit(method, [batch(tissue(3))])
    normalised = reference.apply(batch(image, *flat))
    assert normalised.isfinite().all()
    torch.testing.assert_close(normalised[:1], reference.apply(batch(image)), atol=1e-4, rtol=0)
    assert StainReference.fit(method, [batch(*flat)]).apply(batch(image)).isfinite().all()
    assert jitter_stains(batch(*flat), *torch.full((2, 3, 3), 0.5)).isfinite().all()


def test_jitter_changes_one_stain_and_leaves_the_other():
    eosin_only = (
        (-0.8 * torch.tensor([0.070, 0.991, 0.110])).exp().view(1, 3, 1, 1).repeat(2, 1, 4, 4)
    )
    more_haematoxylin, more_eosin = jitter_stains(
        eosin_only, torch.eye(3)[:2] / 2, torch.zeros(2, 3)
    )
    torch.testing.assert_close(more_haematoxylin, eosin_only[0], atol=5e-3, rtol=0)
    torch.testing.assert_close(more_eosin, eosin_only[0] ** 1.5, atol=5e-3, rtol=0)


def test_the_cpu_kernel_gives_what_the_formulas_give_on_other_devices():
    noise = torch.rand(3, 3, 37, 41, generator=torch.Generator().manual_seed(0))
    images = torch.cat([noise, noise[:1].round(), noise[:1] / 20])
    reference = StainReference.fit("reinhard", [batch(tissue(3))])
    exact, fused = reference.apply(images.double()), lab_conversion(torch.device("cpu"))
    torch.testing.assert_close(reference.apply(images, fused).double(), exact, atol=2e-4, rtol=0)

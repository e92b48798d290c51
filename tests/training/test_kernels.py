"""Each kernel against the layer that it stands in for, in float64."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import BatchNormAct2d, Conv2dSame
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn

from benchmarks.plain import PlainELA
from fce_core import create_model
from fce_core.models.multiscale_ela import MultiscaleELA
from fce_core.training.kernels.layers import fused

SIDES = st.integers(1, 17)


def results(layer, x, parameters=None):
    x = x.clone().requires_grad_()
    y = layer(x)
    pull = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y.dtype)
    return y, *torch.autograd.grad(y, [x, *(parameters or layer.parameters())], pull)


def assert_near(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        error = (ours.double().flatten() - theirs.flatten()).abs().max()
        assert error <= tolerance * (theirs.abs().max() + 1e-2)


def check(layer, shape, operation, dtype=torch.float32, offset=0.0):
    torch.manual_seed(0)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    exact, x = deepcopy(layer).double(), (torch.randn(shape) * 2 + offset).to(dtype)
    with fused(layer), torch.profiler.profile() as ran:
        ours = results(layer, x)
    assert operation in {event.name for event in ran.events()}
    tolerance = 2e-4 if dtype == torch.float32 else 1e-2
    assert_near(ours, results(exact, x.double()), tolerance)
    assert_near(layer.buffers(), exact.buffers(), 1e-5)
    assert "forward" not in vars(layer)


@given(SIDES, SIDES, st.sampled_from([3, 5, 7]), st.integers(1, 2), st.booleans(), st.booleans())
def test_depthwise(height, width, size, stride, same, bias):
    kind = Conv2dSame if same else nn.Conv2d
    layer = kind(32, 32, size, stride, 0 if same else size // 2, groups=32, bias=bias)
    check(layer, (2, 32, height, width), "Depthwise")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_depthwise_with_no_padding_and_rows_left_over(dtype):
    check(nn.Conv2d(16, 16, 5, 2, groups=16, bias=False), (3, 16, 20, 34), "Depthwise", dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("activation", [nn.SiLU, nn.ReLU, nn.Identity])
@pytest.mark.parametrize("channels", [24, 48])
def test_batch_norm(channels, activation, dtype):
    check(BatchNormAct2d(channels, act_layer=activation), (3, channels, 5, 6), "Normalise", dtype)


def test_batch_norm_of_a_large_mean_and_with_running_statistics():
    check(layer := BatchNormAct2d(16, act_layer=nn.SiLU), (4, 16, 9, 9), "Normalise", offset=500)
    x = torch.randn(2, 16, 3, 3) * 1000
    with torch.no_grad():
        expected = layer.eval()(x)
        with fused(layer):
            torch.testing.assert_close(layer(x), expected)


def test_squeeze_and_excitation():
    check(SqueezeExcite(32, act_layer=nn.SiLU), (3, 32, 5, 8), "_Scale")


@pytest.mark.parametrize("shape", [(3, 64, 9, 13), (2, 64, 1, 4)])
def test_tuned_attention_is_the_plain_formula_in_outputs_and_gradients(shape):
    torch.manual_seed(0)
    tuned, plain, x = MultiscaleELA(64), PlainELA(64).double(), torch.randn(shape)
    encoders = tuned.rows, tuned.columns
    scales = [
        layer
        for e in encoders
        for pair in zip(e.convolutions, e.norms, strict=True)
        for layer in pair
    ]
    layers = [*scales, *(e.mix for e in encoders), tuned.squeeze, tuned.excite]
    ordered = [parameter for layer in layers for parameter in layer.parameters()]
    for ours, theirs in zip(ordered, plain.parameters(), strict=True):
        theirs.data.copy_(ours.view_as(theirs))
    expected = results(plain, x.double())
    assert_near(results(tuned, x, ordered), expected, 2e-4)
    with fused(tuned):
        assert_near(results(tuned, x, ordered), expected, 2e-4)


@pytest.mark.parametrize("name", ["fce_efficientnet_b0", "mobilenetv3_small_050", "test_convnext"])
def test_a_whole_network_has_the_same_gradients(name):
    torch.manual_seed(0)
    network, x = create_model(name, pretrained=False, keep_se=True), torch.randn(4, 3, 64, 96)
    expected = results(network, x)
    with fused(network):
        actual = results(network, x)
    for own in (slice(0, 1), slice(1, 2), slice(2, None)):
        ours, theirs = (torch.cat([t.flatten() for t in r[own]]) for r in (actual, expected))
        assert (ours - theirs).norm() < 2e-3 * theirs.norm()

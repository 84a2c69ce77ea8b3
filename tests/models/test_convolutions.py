import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from losslab.models import depthwise, winograd
from losslab.models.convolutions import with_fast_convolutions


@given(st.sampled_from([1, 3, 5]), st.integers(1, 2), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_shortcuts_equal_the_plain_convolution(kernel, stride, height, width, bias):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 5, kernel, stride, kernel // 2, bias=bias).double()
    quick = with_fast_convolutions(copy.deepcopy(plain)).to(memory_format=torch.channels_last)
    images = torch.randn(3, 6, height, width, dtype=torch.double, requires_grad=True)
    found = []
    for layer in (plain, quick):
        with torch.autocast("cpu"):  # turns every shortcut on, and leaves float64 alone
            out = layer(images.contiguous(memory_format=torch.channels_last))
        found.append([out, *torch.autograd.grad(out.sin().sum(), [images, *layer.parameters()])])
    torch.testing.assert_close(*found)


@given(
    size=st.sampled_from([3, 5, 7]),
    stride=st.integers(1, 3),
    side=st.integers(1, 12),
    wider=st.sampled_from([0, 0, 1]),
    bias=st.booleans(),
    bf16=st.booleans(),
)
def test_a_depthwise_convolution_has_torchs_gradients(size, stride, side, wider, bias, bf16):
    """On small whole numbers, which bf16 holds exactly."""
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 4, size, stride, size // 2, groups=4, bias=bias)
    for weight in plain.parameters():
        weight.data = torch.randint_like(weight, -1, 2)
    quick = with_fast_convolutions(copy.deepcopy(plain))
    images = (
        torch.randint(-1, 2, (3, 4, side, side + wider))
        .float()
        .to(memory_format=torch.channels_last)
        .requires_grad_()
    )
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        slow = size > 3 or stride > 1 if bf16 else size > 3 and side + wider <= 8
        assert depthwise.suits(quick, images) == slow
        output = quick(images).float()
    torch.testing.assert_close(output, expected := plain(images), rtol=0, atol=0)
    slope = torch.randint_like(output, -1, 2)
    torch.testing.assert_close(
        torch.autograd.grad(output, [images, *quick.parameters()], slope),
        torch.autograd.grad(expected, [images, *plain.parameters()], slope),
        rtol=0,
        atol=0,
    )


@given(
    size=st.sampled_from([2, 3]),
    side=st.integers(3, 33),
    count=st.integers(1, 12),
    bias=st.booleans(),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
    frozen=st.sampled_from([None, "images", "kernels"]),
)
def test_winograd_has_the_values_and_two_derivatives_of_float64(size, side, count, bias, layout, frozen):
    torch.manual_seed(0)
    layer = nn.Conv2d(5, 7, size, padding=(size - 1) // 2, bias=bias).to(memory_format=layout)
    layer.weight.requires_grad_(frozen != "kernels")
    images = torch.randn(count, 5, side, side).to(memory_format=layout)
    found = []
    for convolve, dtype in ((winograd.convolve, torch.float32), (nn.Conv2d.forward, torch.float64)):
        own, input = (
            copy.deepcopy(layer).to(dtype),
            images.to(dtype, copy=True).requires_grad_(frozen != "images"),
        )
        leaves = [each for each in (input, *own.parameters()) if each.requires_grad]
        output = convolve(own, input)
        first = torch.autograd.grad(output.sin().sum(), leaves, create_graph=True)
        found.append(
            [output, *first, *torch.autograd.grad(sum(each.square().sum() for each in first), leaves)]
        )
    for ours, exact in zip(*found, strict=True):
        assert ours.shape == exact.shape
        assert (ours - exact).norm() <= 3e-5 * exact.norm()


@pytest.mark.parametrize("size", [2, 3])
def test_wide_layers_take_winograd_in_float32_only(size, monkeypatch):
    monkeypatch.setattr(winograd, "PAYS", True)
    torch.manual_seed(0)
    plain, images = nn.Conv2d(96, 96, size, padding=(size - 1) // 2), torch.randn(16, 96, 12, 12)
    quick = with_fast_convolutions(nn.Sequential(copy.deepcopy(plain), nn.ReLU(inplace=True)))
    assert winograd.suits(quick[0], images)
    output = quick(images)
    torch.testing.assert_close(output, plain(images).relu(), atol=1e-4, rtol=0)
    output.sum().backward()
    assert output.is_contiguous(memory_format=torch.channels_last)
    assert not winograd.suits(quick[0], images[:1])
    with torch.autocast("cpu"):
        assert not winograd.suits(quick[0], images)

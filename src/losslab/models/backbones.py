"""Backbones: normalised images [B, 3, H, W] in, pooled features [B, F] out.

Each function takes `stem` and `pretrained`. As in timm, a backbone's `pretrained_cfg` says what
preprocessing its published weights expect.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torchvision.models as vision
from torch import nn
from torchvision.models.googlenet import BasicConv2d
from torchvision.models.resnet import BasicBlock, conv1x1

from losslab.errors import NoWeightsError, UserError
from losslab.models.classifier import IMAGENET_MEAN, IMAGENET_STD
from losslab.models.sprintnet import sprintnet

IMAGENET = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD, "input_size": (3, 224, 224)}


def resnet18(*, stem: str, pretrained: bool = False) -> nn.Module:
    """He et al. 2016. The published weights are timm's resnet18.a1_in1k."""
    return _resnet("resnet18", stem, pretrained)


def resnet50(*, stem: str, pretrained: bool = False) -> nn.Module:
    """He et al. 2016. The published weights are timm's resnet50.a1_in1k."""
    return _resnet("resnet50", stem, pretrained)


def _resnet(name: str, stem: str, pretrained: bool) -> nn.Module:
    net = getattr(vision, name)(num_classes=1, zero_init_residual=True)
    net.fc, net.pretrained_cfg = nn.Identity(), IMAGENET | {"interpolation": "bicubic"}
    if pretrained:
        net.load_state_dict(from_timm(f"{name}.a1_in1k", stem=stem, pretrained=True).state_dict())
    if stem == "small":
        net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return net


def resnet32(*, stem: str, pretrained: bool = False) -> nn.Module:
    """He et al.'s CIFAR network: three stages of five blocks, 16 to 64 wide, with projection shortcuts."""
    if pretrained:
        raise UserError("model=resnet32 has no published weights, so model.pretrained must be false.")
    kernel, stride = (3, 1) if stem == "small" else (7, 2)
    layers = [nn.Conv2d(3, 16, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(16), nn.ReLU(True)]
    layers.append(nn.Identity() if stem == "small" else nn.MaxPool2d(3, 2, 1))
    width = 16
    for out in [16] * 5 + [32] * 5 + [64] * 5:
        shortcut = None if out == width else nn.Sequential(conv1x1(width, out, 2), nn.BatchNorm2d(out))
        block = BasicBlock(width, out, stride=out // width, downsample=shortcut)
        nn.init.zeros_(block.bn2.weight)
        layers.append(block)
        width = out
    net: Any = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    net.pretrained_cfg = IMAGENET
    return net


def googlenet(*, stem: str, pretrained: bool = False) -> nn.Module:
    """Szegedy et al. 2015, as torchvision has it, without the auxiliary heads and the dropout."""
    if pretrained:
        with _downloading("googlenet"):
            net = vision.googlenet(weights=vision.GoogLeNet_Weights.IMAGENET1K_V1, transform_input=False)
    else:
        net = vision.GoogLeNet(num_classes=1, aux_logits=False, init_weights=False)
    net.fc, net.dropout = nn.Identity(), nn.Identity()
    # torchvision's `transform_input` amounts to this normalisation, which is stored with the model.
    net.pretrained_cfg = IMAGENET | {"mean": (0.5,) * 3, "std": (0.5,) * 3}
    if stem == "small":
        net.conv1 = BasicConv2d(3, 192, kernel_size=3, padding=1)
        net.maxpool1 = net.conv2 = net.conv3 = net.maxpool2 = nn.Identity()
    return net


def from_timm(name: str, *, stem: str, pretrained: bool = False) -> nn.Module:
    import timm

    # A name with a prefix, such as hf-hub:, would have timm fetch and trust a config.
    if ":" in str(name) or not timm.is_model(str(name)):
        close = ", ".join(timm.list_models(f"{str(name)[:6]}*")[:8])
        raise UserError(f"model.name={name} is not in timm.list_models(). {close and f'Similar: {close}.'}")
    if stem == "small":
        raise UserError("model.stem=small is not available for timm models. Use model.input_size instead.")
    if not pretrained:
        return timm.create_model(name, num_classes=0)
    with _downloading(name):
        return timm.create_model(name, num_classes=0, pretrained=True)


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each download client has a family of its own
        raise NoWeightsError(
            f"model.pretrained=true, but {name}'s weights cannot be loaded: {str(error).splitlines()[0]}\n"
            "Without a network, give a local file as model.weights=PATH."
        ) from error


# All that a stored model may name.
BUILT_IN = {
    f"{each.__module__}.{each.__name__}": each
    for each in (resnet18, resnet50, resnet32, googlenet, sprintnet, from_timm)
}

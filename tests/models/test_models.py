import json
from dataclasses import asdict, replace

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn

from losslab.config.schema import ModelSettings
from losslab.errors import UserError
from losslab.models.stored import ModelCard, load_model, save_model
from losslab.trials.build import build_data
from losslab.trials.model import build_model
from tests.data.samples import write_images
from tests.running import config

IMAGES = torch.randint(256, (3, 1, 28, 28), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def model_of(*overrides):
    composed = config("unused", *overrides)
    return build_model(ModelSettings(**composed["model"]), build_data(composed["data"])[0])


def card_of(model):
    return ModelCard(model.architecture, list("abcdefghij"), {"size": 28, "channels": 1}, 1.5, {})


@pytest.mark.parametrize(
    ("overrides", "width"),
    [
        ("model=googlenet", 1024),
        ("model=googlenet model.stem=small model.embedding_size=64", 64),
        ("model=resnet18 model.stem=auto", 512),
        ("model=resnet32 model.stem=small", 64),
        ("model=resnet50", 2048),
        ("model=timm model.name=mobilenetv3_small_050", 1024),
        ("model=timm model.name=test_vit", 64),
    ],
)
def test_every_model_takes_grey_images_and_reloads_to_the_same_logits(overrides, width, tmp_path):
    model = model_of(*overrides.split())
    embedding, logits = model(IMAGES)
    assert (embedding.shape, logits.shape) == ((3, width), (3, 10))
    logits.square().sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())  # DDP needs that

    save_model(tmp_path / "m", model, {}, card_of(model))
    loaded, card = load_model(tmp_path / "m")
    assert torch.equal(loaded(IMAGES)[1], model.eval()(IMAGES)[1])
    assert card == card_of(model)


@pytest.mark.parametrize(("name", "last"), [("resnet18", "layer4"), ("googlenet", "inception5b")])
def test_the_small_stem_keeps_a_feature_map(name, last):
    model, sizes = model_of(f"model={name}", "model.stem=auto"), []
    getattr(model.backbone, last).register_forward_hook(lambda _, __, out: sizes.append(out.shape[-1]))
    model(IMAGES)
    assert sizes[0] >= 4


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_local_weights_come_with_their_stem_and_preprocessing(suffix, tmp_path):
    theirs = torchvision.models.resnet18().eval()
    path = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(theirs.state_dict(), path)
    model = model_of("model=resnet18", "model.stem=auto", f"model.weights={path}").eval()

    theirs.fc = nn.Identity()
    large = nn.functional.interpolate(IMAGES.expand(-1, 3, -1, -1) / 255, 224, mode="bilinear")
    normalised = torchvision.transforms.functional.normalize(
        large, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    torch.testing.assert_close(model(IMAGES)[0], theirs(normalised), atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match="does not fit"):
        model_of("model=resnet32", f"model.weights={path}")


def test_a_trials_model_serves_as_starting_weights(tmp_path):
    first = model_of("model=resnet32", "model.stem=small").eval()
    save_model(tmp_path / "model.safetensors", first, {}, card_of(first))
    second = model_of("model=resnet32", "model.stem=auto", f"model.weights={tmp_path}/model.safetensors")
    assert torch.equal(second.eval()(IMAGES)[0], first(IMAGES)[0])


def test_pickled_objects_are_refused_as_weights(tmp_path):
    torch.save(nn.Linear(1, 1), tmp_path / "whole.pth")
    with pytest.raises(UserError, match="more than tensors"):
        model_of("model=resnet32", f"model.weights={tmp_path}/whole.pth")


def test_published_weights_give_timms_own_features():
    import timm

    try:
        model = model_of("model=resnet18", "model.pretrained=true").eval()
    except UserError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    preprocessing = timm.data.resolve_model_data_config(theirs)
    images = torch.randint(256, (2, *preprocessing["input_size"]), dtype=torch.uint8)
    normalised = torchvision.transforms.functional.normalize(
        images / 255, preprocessing["mean"], preprocessing["std"]
    )
    torch.testing.assert_close(model(images)[0], theirs(normalised), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("backbone", "version", "words"),
    [
        ({"_target_": "this.s"}, 1, "imports nothing"),
        (
            {"_target_": "losslab.models.backbones.from_timm", "name": "hf-hub:timm/resnet18"},
            1,
            "list_models",
        ),
        ({"_target_": "losslab.models.backbones.resnet18"}, 1, "does not fit"),
        ({}, 99, "newer losslab"),
    ],
)
def test_a_model_file_cannot_name_what_is_imported(backbone, version, words, tmp_path):
    model = model_of("model=resnet32")
    save_model(tmp_path / "m", model, {}, card_of(model))
    card = replace(card_of(model), architecture=replace(model.architecture, backbone=backbone))
    save_file(
        load_file(tmp_path / "m"),
        tmp_path / "n",
        {"losslab": json.dumps({"format": version, **asdict(card)})},
    )
    with pytest.raises(UserError, match=words):
        load_model(tmp_path / "n")


def test_a_transformer_takes_other_sizes_in_whole_patches(tmp_path):
    model = model_of("model=timm", "model.name=test_vit")  # made for 160 pixels, in patches of 16
    assert model.architecture.input_size == 32
    save_model(tmp_path / "model.safetensors", model, {}, card_of(model))
    larger = model_of(
        "model=timm",
        "model.name=test_vit",
        "model.input_size=64",
        f"model.weights={tmp_path}/model.safetensors",
    )
    assert larger(IMAGES)[0].shape == (3, 64)
    with pytest.raises(UserError, match="multiple of the model's patches, 16"):
        model_of("model=timm", "model.name=test_vit", "model.input_size=40")


@pytest.mark.parametrize(
    ("overrides", "interpolation"),
    [
        ("model=resnet18", "bicubic"),
        ("model=timm model.name=resnet18.tv_in1k", "bilinear"),
        ("model=timm model.name=efficientnet_b0", "bicubic"),
    ],
)
def test_images_are_scaled_as_the_published_weights_expect(overrides, interpolation, tmp_path):
    root = write_images(tmp_path, {"a": 9, "b": 9})
    composed = config(
        "unused", "data=folder", f"data.root={root}", "model.pretrained=true", *overrides.split()
    )
    assert (
        build_data(composed["data"], ModelSettings(**composed["model"]))[0].preprocessing.interpolation
        == interpolation
    )

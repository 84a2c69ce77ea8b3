import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from losslab.data.folder import folder
from losslab.data.npz import npz
from losslab.data.torch_datasets import datasets
from losslab.errors import UserError
from tests.data.samples import dataset_of, noise, splits_of, write_images

IMAGES, LABELS = noise(0, 30, 8, 8, 3), np.arange(30) % 3
PLANES = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)


def pixels_of(source):
    return source.pixels[np.arange(len(source.ids))]


@pytest.mark.parametrize(
    "dataset",
    [
        list(zip(IMAGES, LABELS, strict=True)),
        list(zip(map(Image.fromarray, IMAGES), LABELS[:, None], strict=True)),
        TensorDataset(PLANES, torch.from_numpy(LABELS)),
        TensorDataset(PLANES / 255, torch.from_numpy(LABELS).float()),
        [{"img": image, "label": str(label), "more": 0} for image, label in zip(IMAGES, LABELS, strict=True)],
    ],
    ids=["arrays", "PIL", "uint8 tensors", "floats", "dicts"],
)
def test_every_usual_form_gives_the_same_images(dataset):
    source = datasets(dataset, image_size=8)
    assert np.array_equal(pixels_of(source), IMAGES)
    assert (source.classes, source.labels.tolist()) == (["0", "1", "2"], LABELS.tolist())


def test_an_image_folder_equals_data_folder_however_it_is_read(tmp_path):
    ours = folder(write_images(tmp_path, {"cat": 9, "dog": 9}), image_size=8)
    assert (
        dataset_of(datasets(ImageFolder(tmp_path), image_size=8)).fingerprint == dataset_of(ours).fingerprint
    )
    item_by_item = datasets(Subset(ImageFolder(tmp_path), range(18)), image_size=8)
    assert item_by_item.classes == ours.classes
    assert np.array_equal(pixels_of(item_by_item), pixels_of(ours))


def test_a_class_missing_from_a_folder_shifts_no_label(tmp_path):
    write_images(tmp_path, {"train/a": 5, "train/b": 5, "train/c": 5, "val/a": 1, "val/c": 1})
    train, val = (ImageFolder(tmp_path / name, transform=v2.Grayscale()) for name in ("train", "val"))
    assert dataset_of(datasets(train, val, image_size=8)).val.labels.tolist() == [0, 2]


def test_given_splits_are_kept_the_others_drawn_and_conditions_apply():
    items = list(zip(IMAGES, LABELS, strict=True))
    source = datasets(items[:24], test=items[24:], image_size=8, class_names=["x", "y", "z"])
    dataset = dataset_of(source, val_fraction=0.25, fraction=0.5)
    assert (dataset.classes, [len(split) for split in splits_of(dataset)]) == (["x", "y", "z"], [9, 6, 6])


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (None, r"\+data.train._target_"),
        ({"train": [], "test": []}, r"\+data.train.split=train"),
        (iter([]), "with a length"),
        ([], "0 items"),
        (list(IMAGES), r"should be \(image, label\)"),
        ([{"photo": 0, "label": 0}], "data.image_key"),
        ([(IMAGES[0], [0, 1, 1])], "one class"),
        (TensorDataset(PLANES / 127 - 1, torch.from_numpy(LABELS)), "no transform"),
        ([(np.zeros((8, 8, 8)), 0)], "neither grey nor RGB"),
    ],
    ids=range(9),
)
def test_a_dataset_that_cannot_work_is_explained(dataset, message):
    with pytest.raises(UserError, match=message):
        datasets(dataset, image_size=8)


def test_a_random_transform_is_refused_since_it_would_be_frozen(tmp_path):
    dataset = ImageFolder(write_images(tmp_path, {"a": 5, "b": 5}), transform=v2.RandomCrop(6))
    with pytest.raises(UserError, match=r"another image each time.*data\.transform"):
        datasets(dataset, image_size=8)


@pytest.mark.parametrize("keys", [("train_images", "train_labels"), ("x_train", "y_train")])
def test_an_npz_file_keeps_its_own_size(keys, tmp_path):
    np.savez(tmp_path / "set.npz", **dict(zip(keys, (IMAGES, LABELS[:, None]), strict=True)))
    assert np.array_equal(pixels_of(npz(tmp_path / "set.npz")), IMAGES)


def test_a_wrong_or_cut_npz_file_is_named(tmp_path):
    np.savez(path := tmp_path / "set.npz", pictures=IMAGES)
    with pytest.raises(UserError, match=r"needs train_images.*'pictures'"):
        npz(path)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(UserError, match=r"not a whole \.npz"):
        npz(path)

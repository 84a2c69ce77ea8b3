import shutil

import numpy as np
import pytest

from losslab.data.folder import folder
from losslab.data.labelled import read_labelled
from losslab.errors import UserError
from tests.data.samples import dataset_of, splits_of, write_images


def opened(root, **settings):
    return dataset_of(folder(root, image_size=8), **settings)


def test_missing_splits_are_drawn_and_show_their_own_files(tmp_path):
    write_images(tmp_path, {"猫": 20, "dog": 10, "dog/puppies": 10}, size=(40, 30))
    dataset = dataset_of(folder(tmp_path, image_size=16, margin=2))
    assert [np.bincount(split.labels).tolist() for split in splits_of(dataset)] == [[15, 15], [2, 2], [3, 3]]
    for split in splits_of(dataset):
        assert [dataset.classes[label] for label in split.labels] == [
            name.split("/")[0] for name in split.ids
        ]
        files = [dataset.preprocessing.load(tmp_path / name) for name in split.ids]
        assert np.array_equal(split.read(slice(None)), files)


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Training", "VALID", "Testing"),
        ("seg_train", "dev", "test_set"),
        ("train", "eval", "test"),
        ("training", "validation", "evaluation"),
    ],
)
def test_split_folders_go_by_their_usual_names(tmp_path, names):
    write_images(
        tmp_path, {f"{name}/{label}": count for count, name in enumerate(names, 1) for label in "ab"}
    )
    assert [len(split) for split in splits_of(opened(tmp_path))] == [2, 4, 6]


def test_a_class_may_be_called_train(tmp_path):
    assert opened(write_images(tmp_path, {"bus": 5, "train": 5, "train/steam": 1})).classes == [
        "bus",
        "train",
    ]


def test_hidden_and_system_files_change_nothing(tmp_path):
    clean = opened(write_images(tmp_path, {"a": 5, "b": 5}))
    write_images(
        tmp_path, {".ipynb_checkpoints": 2, "a/.ipynb_checkpoints": 1, "__MACOSX/a": 1, "b/@eaDir": 1}
    )
    for name in ("a/._1.png", "a/Thumbs.db", ".DS_Store"):
        (tmp_path / name).write_bytes(b"litter")
    littered = opened(tmp_path)
    assert (littered.fingerprint, littered.notes) == (clean.fingerprint, [])


def test_a_class_missing_from_val_shifts_no_label(tmp_path):
    dataset = opened(
        write_images(tmp_path, {"train/a": 5, "train/b": 5, "train/c": 5, "val/a": 1, "val/c": 1})
    )
    assert dataset.val.labels.tolist() == [0, 2]
    assert "The validation split has no image of 'b'." in dataset.notes


def test_every_unreadable_file_is_listed_or_skipped(tmp_path):
    write_images(tmp_path, {"a": 8, "b": 8})
    (tmp_path / "a/3.png").write_bytes((tmp_path / "a/3.png").read_bytes()[:150])
    (tmp_path / "b/empty.jpg").touch()
    (tmp_path / "b/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "b/gone.png").symlink_to("nowhere")
    with pytest.raises(
        UserError,
        match=r"(?s)4 of 19(?=.*a/3\.png)(?=.*empty\.jpg)(?=.*gone\.png)(?=.*phone\.HEIC).*skip_unreadable",
    ):
        opened(tmp_path)
    source = folder(tmp_path, image_size=8, skip_unreadable=True)
    assert np.bincount(source.labels).tolist() == [7, 8]
    assert np.array_equal(
        source.pixels[np.arange(15)], [source.preprocessing.load(tmp_path / i) for i in source.ids]
    )


def test_copies_in_given_splits_are_refused_or_dropped(tmp_path):
    write_images(tmp_path, {"train/a": 5, "train/b": 5, "test/a": 2, "test/b": 2})
    clean = opened(tmp_path)
    shutil.copy(tmp_path / "test/a/0.png", tmp_path / "train/a/copy.png")
    with pytest.raises(
        UserError, match=r"(?s)train/a/copy\.png \(train\) = test/a/0\.png.*data.duplicates=drop"
    ):
        opened(tmp_path)
    assert opened(tmp_path, duplicates="drop").fingerprint == clean.fingerprint


def test_the_fingerprint_follows_the_content_not_the_place(tmp_path):
    before = opened(write_images(tmp_path / "here", {"a": 5, "b": 5})).fingerprint
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert opened(moved).fingerprint == before
    shutil.copy(write_images(tmp_path / "other", {"c": 1}) / "c/0.png", moved / "a/0.png")
    assert opened(moved).fingerprint != before


def test_small_images_are_kept_whole_or_get_a_hint(tmp_path):
    write_images(tmp_path, {"a": 3, "b": 3}, size=(32, 32))
    assert folder(tmp_path, image_size=32).pixels.shape == (6, 32, 32, 3)
    enlarged = folder(tmp_path)
    assert enlarged.pixels.shape == (6, 224, 224, 3)
    assert "data.image_size=32" in enlarged.notes[0]


def test_what_is_passed_over_is_named(tmp_path):
    write_images(tmp_path, {"train/a": 5, "train/b": 5, "train/empty": 0, "test": 2, "extra": 1})
    (tmp_path / "train/a/clip.mp4").touch()
    dataset = opened(tmp_path)
    assert dataset.classes == ["a", "b"]
    assert all(name in " ".join(dataset.notes) for name in ("train/empty", "test/0.png", "extra", "clip.mp4"))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "no class folders"),
        ({".": 3}, "data=manifest"),
        ({"train": 3, "test": 3}, "data=manifest"),
        ({"only": 5}, "one class, 'only'"),
        ({"a": 2, "b": 2}, "too few images"),
        ({"val/a": 2, "test/a": 2}, "no readable training images"),
        ({"train/a": 3, "train/b": 3, "val/z": 1}, r"'z', as in .*val/z/"),
        ({"train/a": 3, "val/a": 1, "valid/a": 1}, "both val/ and valid/"),
        ({"train/a": 3, "train/b": 3, "unlabelled": 3}, "could be a split or a class"),
    ],
)
def test_a_useless_layout_is_explained(tmp_path, counts, message):
    with pytest.raises(UserError, match=message):
        opened(write_images(tmp_path, counts))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("root", None),
        ("root", "no/such"),
        ("image_size", 0),
        ("image_size", "big"),
        ("channels", 2),
        ("margin", -1),
        ("fit", "squash"),
        ("value_range", [9, 1]),
        ("label_pattern", "("),
        ("classes", ["z"]),
        ("include", "*.jpg"),
        ("skip_unreadable", "no"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, key, value):
    with pytest.raises(UserError, match=f"data.{key}"):
        folder(**{"root": write_images(tmp_path, {"a": 1, "b": 1}), key: value})


def test_labelled_files_get_the_models_class_indices(tmp_path):
    write_images(tmp_path, {"train/other": 1, "test/T-shirt_top": 1, "test/Bag": 2})
    files, labels = read_labelled(tmp_path, ["T-shirt/top", "Coat", "Bag"])
    assert [(file.parent.name, label) for file, label in zip(files, labels, strict=True)] == [
        ("Bag", 2),
        ("Bag", 2),
        ("T-shirt_top", 0),
    ]
    with pytest.raises(UserError, match="'other', as in"):
        read_labelled(tmp_path / "train", ["Coat", "Bag"])

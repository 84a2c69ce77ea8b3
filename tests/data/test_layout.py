"""Each refusal's advice is followed, and must give the right classes."""

import re
import shlex

import pytest
from PIL import Image, ImageDraw

from losslab.config.compose import compose_config
from losslab.errors import UserError
from losslab.trials.build import build_source
from tests.data.samples import save_all, scene

PETS = [(kind, number) for kind in ("cat", "dog") for number in range(8)]


def photos(*templates):
    names = [
        template.format(kind=kind, n=number, id=f"{kind[1]}x{number}")
        for template in templates
        for kind, number in PETS
    ]
    return {name: scene(seed) for seed, name in enumerate(names)}


def masks(template):
    found = {}
    for seed, name in enumerate(photos(template)):
        found[name] = Image.new("L", (48, 48))
        ImageDraw.Draw(found[name]).ellipse((seed, 9, seed + 14, 30), fill=255)
    return found


def read(root, *overrides):
    typed = {each.partition("=")[0]: each for each in ("data=folder", f"data.root={root}", *overrides)}
    return build_source(compose_config([*typed.values(), "data.image_size=16"])["data"])


def advised(root):
    with pytest.raises(UserError) as refusal:
        read(root)
    first = re.split(r"If they are meant|If the folders are|Columns that", str(refusal.value))[0]
    return [
        shlex.split(each)[0]
        for each in re.findall(r"'data[.=][^']*'|(?<!with )data[.=]\S*[^\s.,]", first)
        if "=" in each
    ]


@pytest.mark.parametrize(
    "files",
    [
        photos("train/{kind}.{n}.jpg", "test1/{id}.jpg"),
        photos("{kind}_{n}.jpg"),
        photos("images/{kind}_{n}.jpg"),
        photos("images/{kind}_{n}.jpg") | masks("annotations/trimaps/{kind}_{n}.png"),
        photos("download/{kind}/{n}.jpg"),
        photos("{kind}/{n}.jpg", "pets/{kind}/{n}.jpg"),
        photos("{kind}/Imgs/{n}.jpg") | masks("{kind}/Imgs/{n}.png"),
        photos("{kind}/img/{id}.png") | masks("{kind}/truth/{id}.png"),
        photos("{kind}/{kind} ({n}).png") | masks("{kind}/{kind} ({n})_mask.png"),
        photos("{kind}/scan_{n}.jpg") | masks("{kind}/seg_{n}.jpg"),
        photos("train/{kind}/images/{n}.jpg", "val/images/{id}.jpg"),
    ],
    ids=range(11),
)
def test_a_misread_layout_is_refused_with_advice_that_works(files, tmp_path):
    source = read(tmp_path, *advised(save_all(tmp_path, files)))
    assert (source.classes, len(source.ids)) == (["cat", "dog"], 16)


@pytest.mark.parametrize("template", ["part_{n}/{id}.jpg", "train_images/{id}.jpg", "{id}.jpg"])
@pytest.mark.parametrize("header", ["image_id,Diagnose (final),age", "image_id,cat,dog"])
def test_a_table_beside_storage_folders_is_pointed_to(template, header, tmp_path):
    cells = {"cat": "1,0", "dog": "0,1"} if "cat" in header else {"cat": "cat,4", "dog": "dog,4"}
    (tmp_path / "meta.csv").write_text(header + "".join(f"\n{kind[1]}x{n},{cells[kind]}" for kind, n in PETS))
    source = read(tmp_path, *advised(save_all(tmp_path, photos(template))))
    assert (source.classes, len(source.ids)) == (["cat", "dog"], 16)


def test_versions_of_one_set_are_not_its_classes(tmp_path):
    names = [
        f"{version}/{kind}/{kind}{n}.jpg"
        for version in ("colour", "grey")
        for kind in "abc"
        for n in range(4)
    ]
    assert read(
        tmp_path, *advised(save_all(tmp_path, {name: scene(i) for i, name in enumerate(names)}))
    ).classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    "files",
    [
        {
            name.replace("cat", "mask").replace("dog", "no_mask"): image
            for name, image in photos("{kind}/{n}.png").items()
        },
        photos("{kind}/{n}.png", "{kind}/{n}.jpg"),
        photos("{kind}/2023/{n}.png", "{kind}/2024/{n}.png", "{kind}/2025/{n}.png"),
        photos("{kind}/front/{n}.png", "{kind}/side/{n}.png", "{kind}/top/{n}.png"),
        masks("{kind}/{n}.png"),
        {
            name.replace("cat", "drawn"): image
            for name, image in (photos("{kind}/{n}.png") | masks("cat/{n}.png")).items()
        },
        photos("class_{kind}/{id}.jpg"),
    ],
    ids=range(7),
)
def test_ordinary_folders_are_not_refused(files, tmp_path):
    (tmp_path / "credits.csv").write_text(
        "file,licence" + "".join(f"\n{kind[1]}x{n}.jpg,{n % 2}" for kind, n in PETS)
    )
    source = read(save_all(tmp_path, files))
    assert (len(source.classes), len(source.ids)) == (2, len(files))


def test_the_user_can_say_that_folders_or_masks_are_meant(tmp_path):
    save_all(tmp_path / "a", photos("train/{id}.jpg", "test1/{id}.jpg", "other/{id}.jpg"))
    assert read(tmp_path / "a", "data.classes=[train,test1]").classes == ["train", "test1"]
    save_all(tmp_path / "b", photos("{kind}/{n}.jpg") | masks("{kind}/{n}.png"))
    assert len(read(tmp_path / "b", "data.include=*").ids) == 32
    assert len(read(tmp_path / "b", "data.include=[*.JPG]", "data.exclude=[cat/1*,2.jpg]").ids) == 13


def test_a_doubled_split_folder_is_read(tmp_path):
    source = read(
        save_all(tmp_path, photos("seg_train/seg_train/{kind}/{n}.jpg", "seg_test/seg_test/{kind}/{n}.jpg"))
    )
    assert (source.classes, sorted(set(source.splits))) == (["cat", "dog"], [0, 2])


def test_groups_come_from_names(tmp_path):
    source = read(
        save_all(tmp_path, photos("{kind}/p{n}_a.jpg", "{kind}/P{n}_b.jpg")),
        "data.group_pattern=^(\\w\\d{1,3})_",
    )
    assert (
        len(set(source.groups))
        == len({(group, name[5]) for group, name in zip(source.groups, source.ids, strict=True)})
        == 8
    )


def test_a_class_in_a_format_that_is_not_read_is_named(tmp_path):
    (save_all(tmp_path, photos("{kind}/{n}.jpg")) / "fox").mkdir()
    (tmp_path / "fox" / "1.dcm").touch()
    with pytest.raises(UserError, match=r"1 \.dcm \(DICOM\): 'fox/1\.dcm'"):
        read(tmp_path)
    assert read(tmp_path, "data.exclude=fox").classes == ["cat", "dog"]

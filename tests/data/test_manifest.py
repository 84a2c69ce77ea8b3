import pandas as pd
import pytest

from losslab.data.folder import folder
from losslab.data.labelled import read_labelled
from losslab.data.manifest import manifest
from losslab.errors import UserError
from tests.data.samples import dataset_of, splits_of, write_images

LABELS = ["007", "NA", "café"]
ROWS = "".join(f"{label}/{index}.png,{label}\n" for label in LABELS for index in range(6))
CLEAN = "path,label\n" + ROWS


@pytest.fixture
def opened(tmp_path):
    write_images(tmp_path, dict.fromkeys(LABELS, 6))

    def opened(text, saved_as="utf-8", **options):
        (tmp_path / "list.csv").write_bytes(text.encode(saved_as))
        return dataset_of(manifest(tmp_path / "list.csv", image_size=8, **options))

    return opened


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "My photos,\n,\n" + CLEAN.replace("\n", ",,\n") + ",,\n\n",
        " File Name , Class \n" + ROWS.replace(",", " , "),
        "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("/", "\\"),
        "path,label\n" + "".join(f"./{row}\n" for row in reversed(ROWS.splitlines())),
        CLEAN.replace(",café", ",cafe\u0301"),
        CLEAN + CLEAN,
        ROWS,
        ROWS.replace(",", " "),
        ROWS.replace(",", "    ").replace("\n", "  spare\n"),
        "".join(f"{label},{path}\n" for path, label in (row.split(",") for row in ROWS.splitlines())),
        "id,label\n" + ROWS.replace(".png", ""),
        "file,007,NA,café\n"
        + ROWS.replace(",007", ",1,0,0").replace(",NA", ",0.0,1.0,0.0").replace(",café", ",0,0,1"),
    ],
    ids=range(18),
)
def test_a_manifest_however_saved_equals_the_class_folders(opened, tmp_path, text):
    dataset = opened(text)
    assert dataset.classes == LABELS
    assert dataset.fingerprint == dataset_of(folder(tmp_path, image_size=8)).fingerprint


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(opened, encoding):
    with pytest.raises(UserError, match=f"data.encoding={encoding}"):
        opened(CLEAN, encoding)
    assert opened(CLEAN, encoding, encoding=encoding).classes == LABELS


def test_paths_may_be_absolute_or_start_at_root(opened, tmp_path):
    expected = opened(CLEAN).fingerprint
    assert (
        opened("path,label\n" + "".join(f"{tmp_path}/{row}\n" for row in ROWS.splitlines())).fingerprint
        == expected
    )
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/a.csv").write_text(CLEAN, encoding="utf-8")
    assert dataset_of(manifest(tmp_path / "lists/a.csv", tmp_path, image_size=8)).fingerprint == expected


def with_column(name, values):
    return f"path,label,{name}\n" + "".join(
        f"{row},{values[i % 6]}\n" for i, row in enumerate(ROWS.splitlines())
    )


def test_a_group_stays_in_one_split(opened):
    text = with_column("Patient ID", "aabbcc")
    assert "data.group_column" in opened(text).notes[0]
    dataset = opened(text, group_column="patient_id")
    assert sorted("".join(sorted({name[-5] for name in split.ids})) for split in splits_of(dataset)) == [
        "01",
        "23",
        "45",
    ]


def test_given_splits_are_used(opened, tmp_path):
    dataset = opened(with_column("split", ["train", "Train", "training", "valid", "VAL", "test"]))
    assert [len(split) for split in splits_of(dataset)] == [9, 6, 3]
    files, labels = read_labelled(tmp_path / "list.csv", LABELS[::-1])
    assert (files, labels.tolist()) == ([tmp_path / label / "5.png" for label in LABELS], [2, 1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header row"),
        ("a,b\n1,2\n", r"needs a header row.*data.path_column.*It has 'a', 'b'"),
        ("path,label\n", "no rows"),
        ("path,label,Label\na,b,c\n", "two columns called"),
        (CLEAN + "x.png,\n", "line 20: 'label' is empty"),
        (CLEAN + "x,y.png,NA\n", "line 20, has more cells"),
        (CLEAN + 'x.png,"NA\ny.png,NA\n', "spans several lines"),
        (CLEAN + "NA/0.png,007\n", "'NA' on line 8 and as '007' on line 20"),
        (CLEAN + "absent.png,NA\n", r"absent\.png': No such file"),
        (with_column("split", ["spare"] * 6), "line 2: the split 'spare'"),
        (
            "path,label,split,group\nNA/0.png,x,train,g\nNA/1.png,x,test,g\n",
            "'g' in train on line 2 and in test on line 3",
        ),
        ("file,a,b\nNA/0.png,1,0\nNA/1.png,1,1\n", "line 3: NA/1.png has a 1 under 'a', 'b'"),
        ("file,a,b\nNA/0.png,0,0\n", "line 2: NA/0.png has a 1 under no class"),
        ("id,label\n0,a\n", "'0' in .* could be '007/0.png', 'NA/0.png'"),
        ("id,label\n" + "".join(f"x{n},{n % 2}\n" for n in range(999)), "^None of the 999 files[^\n]*$"),
        ("path,label\nNA/0.png,1\nNA/1.png,1.0\n", "'1', '1.0', which are one number"),
    ],
    ids=range(16),
)
def test_a_faulty_manifest_is_explained(opened, text, message):
    with pytest.raises(UserError, match=message):
        opened(text)


def test_a_named_column_must_exist(opened):
    with pytest.raises(UserError, match=r"'patient' \(data.group_column\)"):
        opened(CLEAN, group_column="patient")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
        ("a.parquet", lambda frame, path: frame.set_index("file_name").to_parquet(path)),
        ("a.xlsx", lambda frame, path: frame.to_excel(path, startrow=2)),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        (
            "a.json",
            lambda frame, path: frame.assign(label=[[each] for each in frame.label]).to_json(
                path, orient="records"
            ),
        ),
    ],
)
def test_what_pandas_writes_equals_the_csv(name, write, opened, tmp_path):
    write(
        pd.DataFrame([row.split(",") for row in ROWS.splitlines()], columns=["file_name", "label"]),
        tmp_path / name,
    )
    assert dataset_of(manifest(tmp_path / name, image_size=8)).fingerprint == opened(CLEAN).fingerprint


@pytest.mark.parametrize(
    ("column", "split", "size"),
    [("is_valid", "val", 6), ("isTest", "test", 6), ("is_training_img", "test", 12)],
)
def test_a_split_of_true_and_false_goes_by_its_columns_name(column, split, size, opened):
    dataset = opened(with_column(column, ["True", "1", "False", "false", "0", "FALSE"]), split_column=column)
    assert len(getattr(dataset, split)) == size


def test_a_thousand_missing_files_are_one_line(opened):
    with pytest.raises(
        UserError, match=r"^1,000 of 1,018 images cannot be read:\n[^\n]*997 more: No such file[^\n]*\nMend"
    ):
        opened(CLEAN + "".join(f"x{n}.png,NA\n" for n in range(1000)))


@pytest.mark.parametrize("typed", ["Café", "café.", "ｃａｆé"])
def test_a_label_that_looks_like_another_is_pointed_out(typed, opened):
    dataset = opened(CLEAN.replace("café/0.png,café", f"café/0.png,{typed}"))
    assert any("look alike" in note and repr(typed) in note for note in dataset.notes)

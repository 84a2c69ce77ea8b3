from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from losslab.records.images import Details, PerClass
from losslab.records.trial import Epoch
from losslab.tracking.content import CHART_CLASSES, TABLE_ROWS, epoch_values, trial_media


def media_of(pairs, count):
    f1 = [1 - index / count for index in range(count)]
    cells = [(*cell, images) for cell, images in Counter(pairs).items()]
    media = trial_media(
        [f"c{index}" for index in range(count)], Details(PerClass(f1, f1, f1, [1] * count), cells, {})
    )
    chart = media.pop("test/confusion")
    return {key: table.data for key, table in media.items()} | {
        "chart": chart.table.data,
        "title": chart.spec.string_fields["title"],
    }


def test_history_columns_fall_into_sections():
    assert epoch_values(Epoch(2, 0.5, {"f1": 0.75, "nmi": None}, 0.1, 2.0, 0.25)) == {
        "epoch": 2,
        "train/lr": 0.1,
        "train/loss": 0.5,
        "val/f1": 0.75,
        "time/train_seconds": 2.0,
        "time/val_seconds": 0.25,
    }


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_the_chart_equals_scikit_learn(pairs):
    expected = confusion_matrix(*zip(*pairs, strict=True), labels=range(5))
    rows = media_of(pairs, 5)["chart"]
    assert rows == [[f"c{true}", f"c{guess}", images] for (true, guess), images in np.ndenumerate(expected)]


def test_thousands_of_classes_keep_the_worst():
    noise = map(tuple, np.random.default_rng(0).integers(2000, size=(20_000, 2)).tolist())
    media = media_of([*noise, *[(1999, 7)] * 40, *[(1999, 1999)] * 50], 2000)
    assert len(media["chart"]) == CHART_CLASSES**2
    assert ["c1999", "c7", 40] in media["chart"]
    assert ["c1999", "c1999", 50] in media["chart"]
    assert "30 most confused of 2,000" in media["title"]
    assert media["test/mistakes"][0] == ["c1999", "c7", 40]
    assert media["test/per_class"][0][0] == "c1999"
    assert len(media["test/mistakes"]) == len(media["test/per_class"]) == TABLE_ROWS

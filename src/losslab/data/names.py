"""The many ways in which people spell a split, a class or a column."""

import re
import unicodedata
from collections.abc import Iterable

from losslab.data.files import is_image
from losslab.data.source import TEST, TRAIN, VAL

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trn"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing", "tst", "holdout"), TEST),
}


def simplified(name: str) -> str:
    """Without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def class_name(text: str) -> str:
    """One spelling for accents, which macOS writes as two characters and other systems as one."""
    return unicodedata.normalize("NFC", text)


def splits_named(names: Iterable[str]) -> dict[str, int]:
    """The split of each name that stands for one, such as `Valid`, `test_set`, `seg_train` or `test1`.

    `eval` is the test split beside a validation split, and otherwise the validation split.
    """
    words = {
        name: re.sub(r"^seg|((data)?set|data|images|imgs|split)?\d*$", "", simplified(name)) for name in names
    }
    has_val = any(SPLIT_WORDS.get(word) == VAL for word in words.values())
    meanings = SPLIT_WORDS | dict.fromkeys(("eval", "evaluation"), TEST if has_val else VAL)
    return {name: meanings[word] for name, word in words.items() if word in meanings}


def stem(path: str) -> str:
    """A file's name, without its folders and without the suffix of an image."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_image(name) else name

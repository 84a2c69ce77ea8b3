import ast
import hashlib

import pytest

from losslab.trials import sources
from losslab.trials.essence import essence, spelled_out

CODE = """
'''A loss.'''
import math
from losslab.phrases import some

SCALE = 2

def _advice(names):
    return f"Choose from {some(names)}"

def loss(x: float, kind="plain") -> float:
    '''Twice the logarithm.'''
    if x <= 0:  # no logarithm
        problem = f"x={x!r:>8} is too small. "
        raise ValueError(problem + _advice(["a"]))
    print("computing")
    key = f"{kind}/{x}"
    return SCALE * math.log(x) if kind == "plain" else key
"""


def spelling(code):
    return spelled_out(essence(ast.parse(code)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A loss.", "Another text."),
        ("Twice the logarithm.", "More words."),
        ("# no logarithm", "# a comment"),
        ("is too small", "must be positive"),
        ("Choose from", "Try"),
        ('print("computing")', "pass"),
        ("x: float", "x: int"),
        ("SCALE = 2", "SCALE = (\n    2\n)"),
    ],
)
def test_words_and_layout_do_not_count(old, new):
    assert old in CODE
    assert spelling(CODE.replace(old, new)) == spelling(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "SCALE = 3"),
        ("math.log(x)", "math.log1p(x)"),
        ("x <= 0", "x < 0"),
        ('== "plain"', '== "other"'),
        ("{kind}/{x}", "{kind}-{x}"),
        ("import math", "import cmath as math"),
    ],
)
def test_what_is_computed_counts(old, new):
    assert old in CODE
    assert spelling(CODE.replace(old, new)) != spelling(CODE)


def test_every_python_spells_it_alike():
    """CI runs this on the oldest and the newest Python."""
    assert hashlib.sha256(spelling(CODE).encode()).hexdigest()[:12] == "30c3759c9123"


def test_files_that_only_word_messages_or_read_images_are_no_training_code():
    names = {file.stem for file in sources._our_files()}
    assert {"module", "augment", "classifier", "probe"} <= names
    assert not names & {"phrases", "errors", "header", "terminal", "listing"}

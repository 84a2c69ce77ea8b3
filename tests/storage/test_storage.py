import pytest
from hypothesis import given
from hypothesis import strategies as st

from losslab.storage.atomic import atomic_path
from losslab.storage.tables import as_text


def test_an_unfinished_write_leaves_the_old_file_alone(tmp_path):
    def write_half():
        with atomic_path(tmp_path / "file") as partial:
            partial.write_text("ne")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@given(st.text("=+-@'\t\r a1"))
def test_text_cannot_start_a_formula_and_can_be_read_back(text):
    assert not as_text(text).lstrip().startswith(tuple("=+-@")) or text[1:].isdigit()
    assert as_text(text).removeprefix("'") == text
    assert [as_text(each) for each in (-1.5, "-1", "-1+1")] == [-1.5, "-1", "'-1+1"]

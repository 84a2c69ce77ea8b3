import pytest

from losslab.errors import UserError
from losslab.tracking.destination import Destination


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"project": "a/b"}, "logger.project='a/b': it cannot contain"),
        ({"mode": "ofline"}, "logger.mode='ofline': .*'offline'"),
        ({"tags": ["x" * 65]}, "logger.tags=.*64 characters"),
        ({"timeout": 0}, "logger.timeout=0: .*greater than 0"),
        ({"projet": "a"}, "logger.projet='a': no such setting. Choose from project"),
    ],
)
def test_a_bad_setting_is_named(block, message):
    with pytest.raises(UserError, match=message):
        Destination.checked(block)


def test_the_group_is_the_study_unless_given(tmp_path):
    assert Destination().group_of(tmp_path / "study" / "trial" / "..") == "study"
    assert Destination().group_of(tmp_path / ("x" * 200)) == "x" * 128
    assert Destination.checked({"group": 2027}).group_of(tmp_path) == "2027"

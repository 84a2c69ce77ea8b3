import inspect

import pytest
from hydra.utils import get_method

from losslab.config.compose import choices, compose_config
from losslab.data.settings import DataSettings


@pytest.mark.parametrize("name", choices("data"))
def test_each_key_is_a_general_setting_or_an_argument_of_the_source(name):
    node = compose_config([f"data={name}"])["data"]
    settings = DataSettings(**{key: node.pop(key) for key in DataSettings.model_fields if key in node})
    arguments = inspect.signature(get_method(node.pop("_target_"))).parameters
    assert settings.name == name
    named = {key for key, each in arguments.items() if each.kind != each.VAR_KEYWORD}
    assert node.keys() == named or (len(named) < len(arguments) and node.keys() > named)

import pytest

from losslab.config.schema import RunSettings, check
from losslab.trials.replayable import capture_of
from tests.running import composer


def decided(overrides):
    return capture_of(check(RunSettings, composer().compose(overrides.split())))


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "experiment=sprint/cifar10",
        "experiment=photos/early loss=ldam_drw",
        "loss=deepid2 callbacks=[ema,early_stopping] logger=csv",
        "+callbacks.bar._target_=pytorch_lightning.callbacks.RichProgressBar",
    ],
)
def test_built_in_parts_may_be_captured(overrides):
    assert decided(overrides) == "auto"


@pytest.mark.parametrize(
    "overrides",
    [
        "model=tiny",
        "loss=arcface",
        "loss=class_balanced ++loss.base._target_=mine.Loss",
        "optimizer=custom optimizer._target_=timm.optim.Lion",
        "+callbacks.thaw._target_=pytorch_lightning.callbacks.BackboneFinetuning",
        "+callbacks.stop._target_=mine.EarlyStopping",
        "trainer.compile=true",
        "trainer.detect_anomaly=true",
    ],
)
def test_other_parts_are_captured_only_on_request(overrides):
    assert decided(overrides) is False
    assert decided(f"{overrides} trainer.capture=true") is True

"""The examples of docs/losses.md, run as written."""

import re
import shlex
import sys
from pathlib import Path

import torch
from torch.nn import functional as F

from losslab.cli import run
from losslab.config.compose import choices, compose_config
from losslab.losses import TripletLoss
from losslab.trials.objective import build_objective

PAGE = (Path(__file__).parents[2] / "docs" / "losses.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


def test_every_config_is_documented():
    assert [name for name in choices("loss") if f"`{name}`" not in PAGE] == []


def test_the_library_example():
    names = {}
    exec(BLOCKS[0], names)
    assert names["on_logits"] > 0
    assert names["on_embeddings"] > 0


def test_a_users_loss_alone_and_in_a_sum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for block in BLOCKS:
        if named := re.match(r"# (mine/\S+)", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block, encoding="utf-8")
    *inspections, training = (shlex.split(line) for line in BLOCKS[-1].splitlines())
    assert [run(command[1:]) for command in inspections] == [0, 0]
    assert Path("outputs/inspect.png").is_file()

    config = compose_config(training[4:], [training[3]])
    objective = build_objective(
        config["loss"], num_classes=3, embedding_size=4, class_counts=[4] * 3, max_epochs=1
    )
    embedding, logits, target = torch.randn(12, 4), torch.randn(12, 3), torch.arange(12) % 3
    torch.manual_seed(0)
    expected = (
        3 * F.mse_loss((logits / 2).softmax(1), torch.eye(3)[target]) + TripletLoss()(embedding, target) / 2
    )
    torch.manual_seed(0)
    torch.testing.assert_close(objective(embedding, logits, target), expected)
    assert objective.per_class == 4

import pytest
import torch
from torch import nn

from losslab.training.probe import fit_head


@pytest.mark.parametrize("live", [5, 10])
def test_embeddings_with_mostly_dead_units_are_fitted(live):
    for seed in range(25):
        generator = torch.Generator().manual_seed(seed)
        embedding = torch.randn(300, 64, generator=generator).relu()
        embedding *= torch.randperm(64, generator=generator) < live
        labels = (embedding.sum(1) > embedding.sum(1).median()).long()
        head = nn.Linear(64, 2)
        fit_head(head, embedding, labels)
        assert (head(embedding).argmax(1) == labels).float().mean() > 0.95

"""Random streams that follow from a trial's seed alone, so that nothing needs saving for a resume."""

import numpy as np
import torch

_PURPOSES = ("weights", "loss weights", "epoch", "dropout")


def reseed(seed: int, purpose: str, *place: int) -> None:
    """Point torch's global generators at the stream for one purpose, and one place in training."""
    sequence = np.random.SeedSequence([seed, 1000 + _PURPOSES.index(purpose), *place])
    value = int(sequence.generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(value)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(value)

"""The mean and spread of a data set's pixels, by which a model without published weights normalises them."""

from functools import lru_cache

import numpy as np

from losslab.data.dataset import Split
from losslab.data.streams import stream

SAMPLE = 1024  # images


@lru_cache(maxsize=4)
def pixel_statistics(train: Split) -> list[list[float]]:
    """The mean and the standard deviation of each of three channels, in 0..1, from a fixed sample."""
    places = np.sort(stream("statistics").permutation(len(train))[:SAMPLE])
    step = max(1, train.source.preprocessing.size // 32)
    chunks = (train.read(places[start : start + 64]) for start in range(0, len(places), 64))
    pixels = np.concatenate([chunk[:, ::step, ::step].copy() for chunk in chunks])
    channels = np.moveaxis(pixels, -1, 0).reshape(pixels.shape[-1], -1)
    moments = channels.mean(axis=1), np.maximum(channels.std(axis=1), 1)
    return [np.broadcast_to(moment / 255, 3).round(6).tolist() for moment in moments]

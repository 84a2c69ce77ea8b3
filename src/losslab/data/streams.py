"""Independent random streams, so that changing one random choice leaves the others as they were."""

import zlib

import numpy as np


def stream(purpose: str, *seeds: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), *seeds])

"""The one range of values by which all of a set's images of more than 8 bits are scaled."""

import numpy as np

Range = tuple[float, float]
SAMPLE = 2**16  # values of an image, for its percentiles


def extent_of(values: np.ndarray) -> Range:
    """The least and the greatest value, unless one lies far from all others: a dead pixel, or "no data"."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()
    if not finite.size:
        return np.nan, np.nan
    low, high = float(finite.min()), float(finite.max())
    sample = finite[:: 1 + finite.size // SAMPLE]
    if (inner := sample[(sample > low) & (sample < high)]).size:
        start, end = np.percentile(inner, [0.01, 99.99]).tolist()
        if reach := 2 * (end - start):
            return low if start - low <= reach else start, high if high - end <= reach else end
    return low, high


def common_range(extents: np.ndarray) -> Range | None:
    """From the training images' extents [N, 2], which are NaN for 8 bits. None is each type's whole range."""
    deep = extents[~np.isnan(extents[:, 0])]
    if not len(deep):
        return None
    low, high = deep[:, 0].min().item(), deep[:, 1].max().item()
    if len(deep) <= 0.9 * len(extents) and low >= 0 and high <= 65_535:
        # Beside 8-bit images, black stays black and white stays white.
        return None if high <= 1 or high > 4095 else (0.0, 255.0 if high <= 255 else 4095.0)
    return low, high if high > low else low + 1

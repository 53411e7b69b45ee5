"""Positions that repeat themselves at length, as those of grids and other made-up clouds do.

No lidar gives such points, and a dictionary coder beats every layout on them.
"""

import lzma
import zlib

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.corrections import is_real
from sweepzip_models.lattice import whole

_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 1 << 20}]
_STRETCH = 2048


def repeat_bits(xyz: np.ndarray, step_m: float) -> float:
    """About what a point costs, judged on a stretch of the (K, 3) positions."""
    stretch = xyz[max(len(xyz) - _STRETCH, 0) // 2 :][:_STRETCH]
    stretch = stretch[is_real(stretch)]
    if 2 * len(stretch) < min(len(xyz), _STRETCH):
        return np.inf  # Placeholders repeat in any sweep.
    with np.errstate(all="ignore"):
        steps = np.diff(whole(stretch / step_m), axis=0).T
    return 8 * len(zlib.compress(steps.astype(np.int16).tobytes(), 1)) / max(len(stretch), 1)


def code_repeats(channel: Channel, values: np.ndarray | None, count: int) -> np.ndarray:
    """Code (count,) int64 values as xz of the byte planes of their differences."""
    if values is not None:
        steps = np.diff(values, prepend=0)
        planes = (steps << 1 ^ steps >> 63).astype("<i8").view(np.uint8).reshape(count, 8).T
        channel.blob(lzma.compress(planes.tobytes(), lzma.FORMAT_RAW, filters=_FILTERS))
        return values
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_FILTERS)
    try:
        data = unpacker.decompress(channel.blob(None), max_length=8 * count)
        planes = np.frombuffer(data, np.uint8).reshape(8, count)
    except (lzma.LZMAError, ValueError) as error:
        raise FrameError(f"the frame's repeating positions are damaged: {error}") from None
    folded = planes.T.copy().view("<i8")
    return np.cumsum((folded >> 1 & (1 << 63) - 1) ^ -(folded & 1))

"""Stored numbers as integers: in units of the last place, or in the steps that they were made in.

Drivers and files count in millimetres or hundredths, then scale to floats. Finding that lattice
again saves the ten or more low bits of each float that only restate the scaling.
"""

import struct
from dataclasses import astuple, dataclass

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models.channel import Channel
from sweepzip_models.kernel import inline, kernel

SAMPLE = 1024
SPREAD = np.random.default_rng(0).random(SAMPLE)
"""Even spacing would beat against the beams, and find a lattice in every nth ring number."""
TRIAL = 96
LARGEST = 2.0**52  # Whole numbers up to here survive arithmetic in float64.
POWERS_OF_TEN = np.array([float(10**decimals) for decimals in range(10)])


def ordinals(column: np.ndarray) -> np.ndarray:
    """int64 values, one for each bit pattern, that rise with the numbers in `column`."""
    if column.dtype.kind in "iu":
        return column.astype(np.int64)
    bits = words(column).astype(np.int64)
    return _flip_negatives(bits, column.itemsize) if column.dtype.kind == "f" else bits


def set_ordinals(out: np.ndarray, values: np.ndarray) -> None:
    """The inverse of `ordinals`."""
    words(out)[...] = _flip_negatives(values, out.itemsize) if out.dtype.kind == "f" else values


def widened(column: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        return column.astype(np.float64)


def stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values of `dtype` to float64 `values`, the same on every machine."""
    if dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(dtype)
    limits = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return whole(values).clip(max(limits.min, -(2**62)), min(limits.max, 2**62)).astype(dtype)


def whole(values: np.ndarray) -> np.ndarray:
    """The nearest int64, or 0 where a cast would depend on the machine."""
    flat = np.require(values, np.float64, ["C", "W"]).reshape(-1)
    return _nearest(flat, 0.0, 1.0).reshape(np.shape(values))


@inline
def round_safely(place: float) -> int:
    """`whole` for one number."""
    return int(np.rint(place)) if abs(place) <= LARGEST else 0


@dataclass(frozen=True)
class Lattice:
    """The values `index * scale / divisor + origin`, worked out in float64 in that order."""

    scale: float = 1.0
    divisor: float = 1.0
    origin: float = 0.0

    @property
    def step(self) -> float:
        return self.scale / self.divisor

    def place(self, values: np.ndarray) -> np.ndarray:
        """Where float64 `values` lie, in steps."""
        with np.errstate(over="ignore", invalid="ignore"):
            return (values - self.origin) * (self.divisor / self.scale)

    def nearest(self, column: np.ndarray) -> np.ndarray:
        return _nearest(widened(column), float(self.origin), self.divisor / self.scale)

    def column(self, index: np.ndarray, dtype: np.dtype) -> np.ndarray:
        values = _scaled(index, float(self.scale), float(self.divisor), float(self.origin))
        return stored(values, dtype)


def code_lattice(channel: Channel, lattice: Lattice | None, writing: bool) -> Lattice | None:
    """Code a lattice, or that there is none. Its numbers lose their trailing zero bytes."""
    if not channel.bounded((lattice is not None) if writing else None, 0, 1, "a lattice flag"):
        return None
    numbers = astuple(lattice) if lattice else (None,) * 3
    lattice = Lattice(*(code_float(channel, number) for number in numbers))
    if not (1e-60 < lattice.scale < 1e60 and 1e-60 < lattice.divisor < 1e60):
        raise FrameError(f"the frame gives a lattice step as {lattice.scale} / {lattice.divisor}")
    return lattice


def code_float(channel: Channel, value: float | None) -> float:
    """Code a finite float64; round ones are short."""
    data = channel.blob(None if value is None else struct.pack(">d", value).rstrip(b"\0"))
    if len(data) > 8:
        raise FrameError(f"the frame holds a float of {len(data):,} bytes")
    (number,) = struct.unpack(">d", data.ljust(8, b"\0"))
    if not abs(number) < 1e150:
        raise FrameError(f"the frame holds the number {number}, where a moderate one is needed")
    return float(number)


def find_lattice(column: np.ndarray) -> Lattice | None:
    """The lattice that best explains a sample of a 1-D column, if it beats the type's own steps.

    Values need not lie on it exactly: callers code what is left over.
    """
    values = widened(column if len(column) < SAMPLE else column[whole(SPREAD * (len(column) - 1))])
    values = np.unique(values[np.abs(values) < LARGEST])
    if len(values) < 2 or column.dtype.kind == "b":
        return None
    if column.dtype.kind != "f":
        step = int(np.gcd.reduce(np.diff(whole(values))))
        return Lattice(step, 1, values[0] % step) if step > 1 else None
    trial = values[:: 1 + len(values) // TRIAL]
    exact = ordinals(stored(trial, column.dtype))
    with np.errstate(over="ignore"):
        last_place = widened(np.spacing(stored(np.abs(trial), column.dtype)))
    best, best_gain, settled = None, float(len(trial)), 0.0
    for lattice in _candidates(values, trial, last_place):
        if lattice.step < 1.2 * settled:
            continue
        misses = exact - ordinals(lattice.column(whole(lattice.place(trial)), column.dtype))
        saved = (np.log2(lattice.step) - np.log2(last_place[trial != 0])).clip(0, None).sum()
        gain = saved - np.log2(1 + 8 * np.abs(widened(misses))).sum()
        if gain > best_gain:
            best, best_gain = lattice, gain + len(trial) / 20
            settled = lattice.step if np.count_nonzero(misses) < 2 else 0.0
    return best


def _candidates(values: np.ndarray, trial: np.ndarray, last_place: np.ndarray) -> list[Lattice]:
    """Lattices to try on sorted, distinct `values`, the plainest first."""
    errors = np.rint(trial[:, None] * POWERS_OF_TEN) / POWERS_OF_TEN - trial[:, None]
    fits = (np.abs(errors) <= 2 * last_place[:, None]).mean(axis=0) > 0.9
    found = [lattice for divisor in POWERS_OF_TEN[fits][:1] for lattice in _forms(1 / divisor)]
    gaps = np.sort(np.diff(values))
    for gap in np.unique(gaps[[0, len(gaps) // 16]]):
        if 1e-30 < gap < 1e30:
            step = _refined(values, gap)
            short = float(f"{step:.3g}")
            found += [*_forms(short), *_forms(step)]
            found += [Lattice(short, 1, values[0]), Lattice(step, 1, values[0])]
    return list(dict.fromkeys(found))


def _forms(step: float) -> list[Lattice]:
    """The ways that programs scale by a step. Each rounds differently."""
    return [Lattice(1, max(round(1 / step), 1)), Lattice(step), Lattice(float(np.float32(step)))]


def _refined(values: np.ndarray, step: float) -> float:
    """Sharpen a step on ever wider gaps, each counted in the steps found before."""
    gaps = np.diff(values)
    for reach in (2, 16, 256):
        near = gaps[gaps < reach * step]
        step = near.sum() / max(np.rint(near / step).sum(), 1)
    return float(step)


def words(column: np.ndarray) -> np.ndarray:
    """The same bytes as signed integers."""
    return column.view(np.dtype(f"i{column.itemsize}").newbyteorder(column.dtype.byteorder))


def _flip_negatives(bits: np.ndarray, itemsize: int) -> np.ndarray:
    """Between sign and magnitude, as floats have it, and two's complement. Minus zero is -1."""
    return bits ^ (bits >> 63 & (1 << 8 * itemsize - 1) - 1)


@kernel
def _nearest(values: np.ndarray, origin: float, steps_a_unit: float) -> np.ndarray:
    index = np.empty(len(values), np.int64)
    for at in range(len(values)):
        index[at] = round_safely((values[at] - origin) * steps_a_unit)
    return index


@kernel
def _scaled(index: np.ndarray, scale: float, divisor: float, origin: float) -> np.ndarray:
    values = np.empty(len(index))
    for at in range(len(index)):
        values[at] = index[at] * scale / divisor + origin
    return values

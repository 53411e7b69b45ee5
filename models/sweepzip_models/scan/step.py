"""Choose the range step that keeps the fidelity promise in the fewest bits."""

from typing import NamedTuple

import numpy as np

from sweepzip.options import Fidelity
from sweepzip_models.corrections import SAFE_SHARE
from sweepzip_models.kernel import kernel
from sweepzip_models.sensor import Sensor
from sweepzip_models.sensor.model import PICOMETRES

STEP_LIMIT = 1 << 24
STEPS_PM = range(10**7, 10**16)
_UNKNOWN_STEP_PM = 10**9
_MISS_BITS = 5.0  # A correction, without the cost of saying which point takes it.


class RangeStep(NamedTuple):
    """A range is `steps * step + bias`."""

    step_pm: int
    bias_pm: int = 0
    exact: bool = False
    """Whether guesses are rounded as the sensor's coordinates were. It takes native steps."""

    def steps(self, range_m: np.ndarray) -> np.ndarray:
        return _round(range_m, self.bias_pm / PICOMETRES, PICOMETRES / self.step_pm)

    def range_m(self, steps: np.ndarray) -> np.ndarray:
        return steps * (self.step_pm / PICOMETRES) + self.bias_pm / PICOMETRES


def choose_step(
    fidelity: Fidelity, sensor: Sensor, range_m: np.ndarray, aside_m: np.ndarray
) -> RangeStep:
    """`range_m` and `aside_m`, the distance from the ray, describe a sample of the points."""
    native_pm = sensor.calibration.step_pm
    if fidelity.lossless:
        # Without a twist the corrections do the rounding, and know which roundings were close.
        step = RangeStep(max(native_pm or _UNKNOWN_STEP_PM, STEPS_PM.start))
        return step._replace(exact=sensor.moving and step.step_pm == native_pm)
    if fidelity.max_error is None:
        # Finer steps miss their voxels less often, but not by enough to pay.
        size_pm = _picometres(fidelity.voxel_m)
        multiple = max(round(size_pm / native_pm), 1) if native_pm else 0
        step = _aligned(native_pm, multiple) if 0 < multiple < 6 else RangeStep(size_pm)
    else:
        step = _cheapest(fidelity.max_error, native_pm, range_m, aside_m)
    return step._replace(exact=step.step_pm == native_pm and finer_than_grain(fidelity, sensor))


def finer_than_grain(fidelity: Fidelity, sensor: Sensor) -> bool:
    """Whether it pays to know how the sensor's coordinates were rounded."""
    return allowance_m(fidelity) * sensor.calibration.grains < 0.9


def allowance_m(fidelity: Fidelity) -> float:
    """How far a guess may err at little or no cost."""
    return 0.0 if fidelity.lossless else fidelity.max_error or fidelity.voxel_m / 8


def _cheapest(
    bound_m: float, native_pm: int, range_m: np.ndarray, aside_m: np.ndarray
) -> RangeStep:
    sizes = [_picometres(2 * bound_m * share) for share in (0.7, 0.8, 0.9, 0.95, 0.98, 0.999)]
    options = [RangeStep(size) for size in sizes]
    if native_pm:
        multiples = {size // native_pm + more for size in sizes for more in (0, 1)} - {0}
        options += [_aligned(native_pm, multiple) for multiple in sorted(multiples)]
    error_m = np.array([option.range_m(option.steps(range_m)) - range_m for option in options])
    safe_m = np.maximum(bound_m * SAFE_SHARE - 1e-7 * range_m, 0)  # Stored values are rounded.
    missed = np.mean(error_m**2 + aside_m**2 > safe_m**2, axis=1).clip(1e-9, 1 - 1e-9)
    # Once most guesses miss, saying which do gets cheaper, but the corrections get dearer.
    flags = np.minimum(missed, 0.5)
    bits = missed * _MISS_BITS - flags * np.log2(flags) - (1 - flags) * np.log2(1 - flags)
    return options[int(np.argmin(bits - np.log2([option.step_pm for option in options])))]


def _aligned(native_pm: int, multiple: int) -> RangeStep:
    """A whole number of native steps errs by half a native step less than its size suggests."""
    return RangeStep(
        max(multiple * native_pm, STEPS_PM.start), 0 if multiple % 2 else native_pm // 2
    )


@kernel
def _round(range_m: np.ndarray, bias_m: float, steps_per_m: float) -> np.ndarray:
    steps = np.empty(len(range_m), np.int64)
    for point in range(len(range_m)):
        steps[point] = max(np.rint((range_m[point] - bias_m) * steps_per_m), 0.0)
    return steps


def _picometres(size_m: float) -> int:
    return max(int(size_m * PICOMETRES), STEPS_PM.start)

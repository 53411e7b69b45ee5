"""A quick, seeded run of the fuzzer, and proof that it can fail."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from fuzz import targets
from fuzz.run import TARGETS, Run, results
from sweepzip import SweepzipError
from sweepzip_models import Decoder

COUNT = 3500


def test_each_damaged_input_gives_the_right_sweep_or_our_own_error():
    found = list(results(Run(count=COUNT)))
    faults = [f"input {each.index}: {each.detail}" for each in found if each.outcome == "fault"]
    assert not faults, "\n".join(faults[:3])
    tally = Counter((each.target, each.outcome) for each in found)
    assert len(found) == COUNT
    assert all(tally[target, end] > 20 for target in TARGETS for end in ("accepted", "refused"))
    assert len({each.detail for each in found}) > 40, "the inputs no longer reach far"


def test_the_fuzzer_sees_each_kind_of_fault_and_goes_on():
    signs = {
        "out_of_bounds": "IndexError",
        "hang": "in hang",
        "huge_allocation": "MemoryError",
        "crash": "Aborted",
        "overflow": "RuntimeWarning",
    }
    run = Run(module="fuzz.planted", targets=(*signs, "refusal"), count=len(signs) + 1, input_s=2)
    *faults, refusal = results(run)
    for fault, sign in zip(faults, signs.values(), strict=True):
        assert fault.outcome == "fault" and sign in fault.detail
    assert refusal.outcome == "refused"


def wrong_point(sweep):
    points = sweep.points.copy()
    points["z"].flat[-1:] += 1
    return replace(sweep, points=points)


@pytest.mark.parametrize("spoil", [wrong_point, lambda sweep: replace(sweep, time_ns=1)])
def test_the_fuzzer_sees_a_wrong_sweep(spoil):
    targets.prepare()
    decode = Decoder.decode
    planted = patch.object(Decoder, "decode", lambda *arguments: spoil(decode(*arguments)))
    with planted, pytest.raises(AssertionError):
        for index in range(100):
            with suppress(SweepzipError):
                targets.decode(np.random.default_rng(index))

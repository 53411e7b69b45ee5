"""Faults of each kind, to prove that the fuzzer sees them."""

import os

import numpy as np

from sweepzip.errors import FrameError
from sweepzip_models import integers


def out_of_bounds(rng):
    """A kernel of the decoder, given a context that its caller should have refused."""
    integers._sort_by_context(np.array([4]), 4)


def hang(rng):
    while True:
        pass


def huge_allocation(rng):
    np.zeros(2 << 30, np.uint8)


def crash(rng):
    os.abort()


def overflow(rng):
    np.array([1e39]).astype(np.float32)


def refusal(rng):
    raise FrameError("this is no fault")

"""Damage from inside: the decoder's nth read of some kind gives an edge value.

Each is a value that a crafted frame can hold. Damage to bytes seldom finds them, since it also
spoils everything that follows.
"""

import struct
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from fuzz.mutations import FLOATS, INTEGERS, damaged_bytes, integer_like, pick
from sweepzip_models import integers
from sweepzip_models.channel import Reader
from sweepzip_models.groups import GroupReader


def _number(rng, number, *_):
    return integer_like(rng, number)


def _allowed_number(rng, number, reader, value, low, high, what):
    return min(max(pick(rng, (low, high, integer_like(rng, number))), low), high)


def _blob(rng, data, *_):
    if len(data) <= 8 and rng.random() < 0.8:
        return struct.pack(">d", pick(rng, FLOATS))
    return damaged_bytes(rng, data)


def _series(rng, values, *_):
    return _sprinkled(rng, values.copy(), pick(rng, (INTEGERS, range(-2, 3))))


def _symbols(rng, _, reader, group):
    last = group.scale.count - 1 if group.scale else 255
    _sprinkled(rng, group.symbols, (0, last, last // 2, min(1, last)))


def _sprinkled(rng, values, options):
    if len(values):
        some = rng.random(len(values)) < 0.1
        where = pick(rng, (0, -1, rng.integers(len(values)), some, slice(None)))
        values[where] = rng.choice(options, pick(rng, ((), np.shape(values[where]))))
    return values


READS = {
    "number": (Reader, "number", _number),
    "allowed number": (Reader, "bounded", _allowed_number),
    "blob": (Reader, "blob", _blob),
    "series": (integers, "_code_in_order", _series),
    "symbols": (GroupReader, "code", _symbols),
}


@contextmanager
def tampering(rng=None, chosen=()):
    """Change the reads `chosen`, given as (kind, n). Yields the number of reads of each kind."""
    counts = Counter()

    def watched(kind, read, change):
        def call(*arguments):
            wanted = (kind, counts[kind]) in chosen
            counts[kind] += 1
            result = read(*arguments)
            return change(rng, result, *arguments) if wanted else result

        return call

    with ExitStack() as stack:
        for kind, (owner, name, change) in READS.items():
            replacement = watched(kind, getattr(owner, name), change)
            stack.enter_context(patch.object(owner, name, replacement))
        yield counts

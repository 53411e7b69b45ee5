"""What is fuzzed. A target makes one input, and returns, or raises a `SweepzipError`."""

import copy
import functools
import math
import struct
import zlib
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from google.protobuf.message import DecodeError

from fuzz.mutations import damage_message, damaged_bytes, pick
from fuzz.tampering import tampering
from golden.recorded import cases
from sweepzip import Sweep, SweepzipError, frame_info
from sweepzip.errors import SweepError
from sweepzip.frame import seal
from sweepzip.options import LAYOUTS
from sweepzip.v1.frame_pb2 import Frame
from sweepzip.verify import verify
from sweepzip.wire import FIELD_TYPES, record_bytes, sweep_from_proto, sweep_to_proto
from sweepzip_models import Decoder, Encoder
from sweepzip_models.catalog import DEFAULT_MODEL, model_hash, shipped_by_hash

_MOST_POINTS = 5000


@dataclass(frozen=True, eq=False)
class Seed:
    """A golden frame, and a decoder that is ready for it."""

    frame: bytes
    decoder: Decoder
    sweep: Sweep
    reads: Counter


@functools.cache
def prepare():
    """The seeds. Slow ones stand once, and the others eight times."""
    seeds, quick_model = [], model_hash(DEFAULT_MODEL)
    for case in cases():
        decoder = Decoder(device="cpu")
        for frame in case.frames:
            before, facts = copy.copy(decoder), frame_info(frame)
            with tampering() as reads:
                seed = Seed(frame, before, decoder.decode(frame), reads)
            slow = facts.layout == "octree" and facts.model_hash != quick_model
            seeds += [seed] * (1 if slow or facts.header.count > _MOST_POINTS else 8)
    return seeds


def info(rng):
    frame = _damaged(rng, _seed(rng).frame)
    found, message = frame_info(frame), Frame.FromString(frame)
    assert found.checksum == zlib.crc32(frame[:-5]) and "xyz" in found.bytes_by_field
    assert found.layout in LAYOUTS and found.fidelity.to_proto().ListFields() == (
        message.fidelity.ListFields()
    )
    if found.header.count <= _MOST_POINTS:
        _check_header(found.header.sweep(np.zeros(found.header.count, found.header.dtype)), message)


def decode(rng):
    """The records are the original's, and the rest of the sweep is what the header now says."""
    seed = _seed(rng)
    decoder = copy.copy(seed.decoder)
    try:
        with _damaging(rng, seed) as frame:
            sweep = decoder.decode(frame)
    except SweepzipError:
        if rng.random() < 0.1:
            with _no_refusal():
                assert _records(decoder.decode(seed.frame)) == _records(seed.sweep), "lost history"
        raise
    message = Frame.FromString(frame)
    _check_header(sweep, message)
    assert zlib.crc32(_records(sweep)) == message.content_checksum, "wrong records"
    if message.content_checksum == Frame.FromString(seed.frame).content_checksum:
        assert _records(sweep) == _records(seed.sweep), "wrong records"


def forged(rng):
    """A forger can make the content checksum fit too, so any sweep may become history."""
    seed = _seed(rng)
    decoder = copy.copy(seed.decoder)
    with _damaging(rng, seed) as frame:
        _decode_forged(decoder, frame)
    later = [each for each in prepare() if each.decoder._reference == _checksum(seed.frame)]
    for options in (pick(rng, (later, later, None)), None):
        message = Frame.FromString(pick(rng, options).frame if options else _seed(rng, False).frame)
        message.reference = _checksum(frame)
        _decode_forged(decoder, frame := seal(_lengthened(rng, message)))


def preview(rng):
    """Nothing checks a preview's positions, so they may be any."""
    seed = _seed(rng, True)
    with _damaging(rng, seed) as frame:
        sweep = copy.copy(seed.decoder).preview(frame)
    header = Frame.FromString(frame).header
    assert sweep.time_ns == header.time_ns and sweep.points.size <= math.prod(header.shape)


def wire(rng):
    message = _damaged_sweep(rng, 40)
    sweep = sweep_from_proto(message)
    _check_header(sweep, message)
    assert sweep.points.view(f"V{sweep.points.itemsize}").tobytes() == message.data
    with _no_refusal():
        assert _records(sweep_from_proto(sweep_to_proto(sweep))) == _records(sweep)


def encode(rng):
    """Whatever the wire conversion lets through keeps the promise."""
    sweep = sweep_from_proto(_damaged_sweep(rng, _MOST_POINTS))
    fidelity = pick(rng, ({}, {"lossless": True}, {"depth": int(rng.integers(1, 21))}))
    encoder = Encoder(device="cpu", layout=pick(rng, list(LAYOUTS)), **fidelity)
    decoder = Decoder(device="cpu")
    with _no_refusal():
        for each in (sweep, sweep):
            verify(each, decoder.decode(encoder.encode(each)), encoder.options.fidelity)


def _seed(rng, keyframe=None):
    while True:
        seed = pick(rng, prepare())
        if keyframe in (None, Frame.FromString(seed.frame).keyframe):
            return seed


@contextmanager
def _damaging(rng, seed):
    """Yields a damaged frame, or one that is tampered with while it is read."""
    if rng.random() < 0.4:
        yield _damaged(rng, seed.frame)
        return
    kinds = [pick(rng, sorted(seed.reads)) for _ in range(pick(rng, (1, 1, 2, 3)))]
    chosen = {(kind, int(rng.integers(seed.reads[kind]))) for kind in kinds}
    with tampering(rng, chosen):
        yield seal(_lengthened(rng, Frame.FromString(seed.frame)))


def _damaged(rng, frame):
    if rng.random() < 0.2:
        body = damaged_bytes(rng, frame[:-5])
        return body + struct.pack("<BI", frame[-5], zlib.crc32(body))
    message = Frame.FromString(frame)
    for _ in range(pick(rng, (1, 1, 2, 4))):
        roll = rng.random()
        if roll < 0.6:
            damage_message(rng, message if roll < 0.3 else message.header)
        elif roll < 0.8:
            message.side = damaged_bytes(rng, message.side)
        elif roll < 0.85:
            message.model_hash = bytes.fromhex(pick(rng, sorted(shipped_by_hash())))
        else:
            other = Frame.FromString(_seed(rng).frame)
            name = pick(rng, ("header", "fidelity"))
            getattr(message, name).CopyFrom(getattr(other, name))
    return seal(_lengthened(rng, message))


def _lengthened(rng, message):
    """Half the time, add bytes, so that a walk that has lost its way goes on."""
    if rng.random() < 0.5:
        message.side += bytes(rng.choice([0, 0, 0, 2, 4], 500).tolist())
        message.lanes[:] = [lane + rng.bytes(2000) for lane in message.lanes]
    return message


def _damaged_sweep(rng, most_points):
    sweep = _seed(rng).sweep
    if sweep.points.size > most_points:
        sweep = replace(sweep, points=sweep.points.reshape(-1)[:most_points])
    message = sweep_to_proto(sweep)
    for _ in range(pick(rng, (1, 1, 2, 4))):
        damage_message(rng, pick(rng, (message, message.header)))
    if (size := math.prod(message.header.shape) * message.header.point_step) < 1 << 20:
        fitted = np.resize(np.frombuffer(message.data, np.uint8), size).tobytes()
        message.data = pick(rng, (fitted, fitted, fitted, message.data))
    if rng.random() < 0.2:
        try:
            message.ParseFromString(damaged_bytes(rng, message.SerializeToString()))
        except DecodeError as error:
            raise SweepError(f"gRPC refuses this itself: {error}") from None
    return message


def _decode_forged(decoder, frame):
    fitting = SimpleNamespace(crc32=lambda _: Frame.FromString(frame).content_checksum)
    with patch("sweepzip_models.decoder.zlib", fitting):
        _check_header(decoder.decode(frame), Frame.FromString(frame))


def _check_header(sweep, message):
    header, dtype = message.header, sweep.points.dtype
    assert (sweep.time_ns, sweep.frame_id) == (header.time_ns, header.frame_id)
    assert ([] if sweep.pose is None else list(sweep.pose.flat)) == list(header.pose)
    assert (sweep.points.shape, dtype.itemsize) == (tuple(header.shape), header.point_step)
    assert dtype.names == tuple(field.name for field in header.fields)
    for field in header.fields:
        base = FIELD_TYPES[field.type].newbyteorder("<>"[field.big_endian])
        assert dtype.fields[field.name] == (np.dtype((base, tuple(field.shape))), field.offset)


@contextmanager
def _no_refusal():
    try:
        yield
    except SweepzipError as error:
        raise AssertionError(f"good input was refused: {error}") from error


def _records(sweep):
    return record_bytes(sweep.points)


def _checksum(frame):
    return int.from_bytes(frame[-4:], "little")

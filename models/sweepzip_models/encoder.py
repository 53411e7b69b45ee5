"""Sweeps in, frames out."""

import zlib
from collections import Counter
from dataclasses import replace
from typing import Unpack

import numpy as np

from sweepzip.errors import OptionError, SweepError
from sweepzip.frame import FORMAT_VERSION, padded, seal
from sweepzip.options import LAYOUTS, CodecKeywords, CodecOptions
from sweepzip.sweep import Sweep
from sweepzip.v1 import frame_pb2
from sweepzip.wire import header_to_proto, record_bytes
from sweepzip_models import planning
from sweepzip_models.catalog import DEFAULT_MODEL
from sweepzip_models.channel import Writer
from sweepzip_models.fields import Choice
from sweepzip_models.groups import GroupWriter
from sweepzip_models.model import choose_device, load_model
from sweepzip_models.registration import Landmarks
from sweepzip_models.sensor import SensorTracker, same_calibration
from sweepzip_models.walk import State, Walk

_GEOMETRY = "x"  # Positions are booked together, under a name that no other field can have.


class Encoder:
    """Codes the sweeps of one sensor in order, each against the one before.

    The options are those of `CodecOptions.of`: one of `max_error`, `lossless` and `depth`, and
    `model`, `layout` and `keyframe_interval`.
    """

    def __init__(self, *, device: str = "auto", **options: Unpack[CodecKeywords]) -> None:
        self.options = CodecOptions.of(**options)
        self.keyframe_cause: str | None = None
        """Why the last frame was a keyframe ("start", "interval", "requested", "reset", "fields"
        or "sensor"), or None if it was predicted."""
        self._model = load_model(self.options.model or DEFAULT_MODEL, choose_device(device))
        self._tracker = SensorTracker()
        self._state = State()
        self._choices: dict[str, Choice] = {}
        self._landmarks: Landmarks | None = None
        self._motion: np.ndarray | None = None
        self._dtype: np.dtype | None = None
        self._sequence = self._since_keyframe = self._reference = 0

    @property
    def history_bytes(self) -> int:
        return self._state.nbytes + (self._landmarks.xyz.nbytes if self._landmarks else 0)

    def reset(self) -> None:
        """Drop the history but not the sensor fit. The next frame is a keyframe."""
        self._state, self._landmarks = State(), None

    def encode(self, sweep: Sweep, *, keyframe: bool = False, sequence: int | None = None) -> bytes:
        """Return the sweep's frame. An error leaves the history as it was.

        `sequence` numbers the frame; by default it follows the last one, from 0.
        """
        if not isinstance(sweep, Sweep):
            raise SweepError(f"cannot encode a {type(sweep).__name__}; pass Sweep(points)")
        sequence = self._sequence if sequence is None else sequence
        if not 0 <= sequence < 1 << 64:
            raise OptionError(f"sequence is {sequence}; use 0 to 2^64 - 1")
        cause = self._keyframe_cause(sweep, keyframe)
        before = None if cause else self._landmarks
        found = planning.survey(sweep, self._tracker, before, self._motion)
        if not cause and found.sensor and not same_calibration(found.sensor, self._state.sensor):
            cause = "sensor"
        plan = planning.plan(
            found, self.options, bool(cause), papers=self._model.design is not None
        )
        self._choices = {} if cause else self._choices
        plan = replace(plan, choices=self._choices)

        start = State() if cause else self._state
        message, state = self._write(sweep, plan, start)
        for chain in planning.alternatives(found, self.options, plan, message):
            other = self._write(sweep, chain, start)
            message, state = min((message, state), other, key=lambda each: each[0].ByteSize())
        message.sequence, message.keyframe = sequence, bool(cause)
        message.reference = 0 if cause else self._reference
        frame = seal(padded(message))

        self._state, self._reference, self._dtype = state, message.checksum, sweep.points.dtype
        self._landmarks, self._motion = found.landmarks, found.motion if before else self._motion
        self._sequence, self.keyframe_cause = sequence + 1, cause
        self._since_keyframe = 1 if cause else self._since_keyframe + 1
        return frame

    def _keyframe_cause(self, sweep: Sweep, requested: bool) -> str | None:
        if self._landmarks is None:
            return "start" if self._dtype is None else "reset"
        if requested:
            return "requested"
        if sweep.points.dtype != self._dtype:
            return "fields"
        return "interval" if self._since_keyframe >= self.options.keyframe_interval else None

    def _write(
        self, sweep: Sweep, plan: planning.Plan, state: State
    ) -> tuple[frame_pb2.Frame, State]:
        fidelity, names = self.options.fidelity, plan.points.dtype.names or ()
        channel, coder = Writer(), GroupWriter(self._model, _GEOMETRY, len(plan.points))
        walk = Walk(channel, coder, fidelity, state, plan)
        points = walk.code_positions(plan.layout, len(plan.points), plan.points.dtype)
        spent = Counter({_GEOMETRY: channel.size_bytes})
        for name in names:
            coder.account, before = name, channel.size_bytes
            walk.code_field(name)
            spent[name] += channel.size_bytes - before
        checksum = zlib.crc32(record_bytes(points))
        (side, plain), (learned, learned_spent) = channel.finish(), coder.finish()
        spent += learned_spent
        message = frame_pb2.Frame(
            format_version=FORMAT_VERSION,
            header=header_to_proto(replace(sweep, points=points) if fidelity.depth else sweep),
            fidelity=fidelity.to_proto(),
            model_hash=bytes.fromhex(self._model.hash),
            layout=LAYOUTS[plan.layout],
            side=side,
            lanes=plain + learned,
            geometry_bytes=spent.pop(_GEOMETRY),
            field_bytes=[spent[name] for name in names],
            content_checksum=checksum,
        )
        return message, walk.state()

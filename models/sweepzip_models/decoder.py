"""Frames in, sweeps out."""

import os
import zlib
from collections.abc import Iterable

import numpy as np

from sweepzip.errors import FrameError, MissingReferenceError, ModelError
from sweepzip.frame import FrameInfo, frame_info
from sweepzip.options import whole_option
from sweepzip.sweep import MAX_BYTES, MAX_POINTS, Sweep
from sweepzip.wire import record_bytes
from sweepzip_models import runtime
from sweepzip_models.catalog import shipped_by_hash
from sweepzip_models.channel import Reader
from sweepzip_models.groups import MOST_STRANDS, GroupReader
from sweepzip_models.model import Model, choose_device, load_model
from sweepzip_models.walk import State, Walk

_STRANDS = [1 + runtime.LANES * each for each in range(1, MOST_STRANDS + 1)]


class Decoder:
    """Decodes the frames of one stream in order, from any keyframe on.

    `models` are weights files to use besides the shipped ones. A frame names its own by hash.
    A frame of more than `max_points` points or `max_bytes` bytes of records is refused unread.
    """

    def __init__(
        self,
        *,
        models: Iterable[str | os.PathLike[str]] = (),
        device: str = "auto",
        max_points: int = MAX_POINTS,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self._max_points = whole_option("max_points", max_points, range(1, MAX_POINTS + 1))
        self._max_bytes = whole_option("max_bytes", max_bytes, range(1, MAX_BYTES + 1))
        self._device = choose_device(device)
        own = [models] if isinstance(models, str | os.PathLike) else models
        loaded = [load_model(model, self._device) for model in own]
        self._models = {model.hash: model for model in loaded}
        self._state = State()
        self._reference: int | None = None

    @property
    def history_bytes(self) -> int:
        return self._state.nbytes

    # Only a damaged frame's numbers overflow, and its checks should say so, rather than numpy.
    @np.errstate(all="ignore")
    def decode(self, frame: bytes) -> Sweep:
        """Return the frame's sweep. An error leaves the history as it was."""
        info = frame_info(frame)
        if not info.keyframe and info.reference != self._reference:
            raise MissingReferenceError(
                f"frame {info.sequence} arrived without its reference, the frame coded before it; "
                "decode frames in order, starting at a keyframe"
            )
        header, walk = info.header, self._walk(info)
        points = walk.code_positions(info.layout, header.count, header.dtype)
        for name in header.dtype.names or ():
            walk.code_field(name)
        if zlib.crc32(record_bytes(points)) != info.message.content_checksum:
            raise FrameError(f"frame {info.sequence} decodes to other points than were encoded")
        self._state, self._reference = walk.state(), info.checksum
        return header.sweep(points)

    @np.errstate(all="ignore")
    def preview(self, frame: bytes) -> Sweep:
        """About an eighth of a keyframe's positions, from its first groups, as float64 x, y and z.

        They keep no fidelity promise. The history is not touched.
        """
        info = frame_info(frame)
        if not info.keyframe:
            raise MissingReferenceError(f"frame {info.sequence} is no keyframe, so has no preview")
        header = info.header
        xyz = self._walk(info).preview(info.layout, header.count, header.dtype)
        return Sweep(np.ascontiguousarray(xyz), header.time_ns, header.pose, header.frame_id)

    def _walk(self, info: FrameInfo) -> Walk:
        count, lanes = info.header.count, info.message.lanes
        if count > self._max_points or count * info.header.dtype.itemsize > self._max_bytes:
            raise FrameError(
                f"frame {info.sequence} holds {count:,} points of {info.header.dtype.itemsize:,} "
                f"bytes, over max_points={self._max_points:,} or max_bytes={self._max_bytes:,}"
            )
        if len(lanes) not in _STRANDS:
            raise FrameError(
                f"frame {info.sequence} has {len(lanes)} strands, "
                f"not an odd number from {_STRANDS[0]} to {_STRANDS[-1]}"
            )
        channel, coder = Reader(info.message.side, lanes), GroupReader(self._model(info), lanes[1:])
        return Walk(channel, coder, info.fidelity, State() if info.keyframe else self._state, None)

    def _model(self, info: FrameInfo) -> Model:
        if info.model_hash not in self._models:
            path = shipped_by_hash().get(info.model_hash)
            if path is None:
                raise ModelError(
                    f"frame {info.sequence} was coded with the unknown model {info.model_hash}; "
                    "supply its weights file with Decoder(models=[PATH]), with --model PATH to "
                    "decompress, verify or plot, or with --offer-model PATH to the server. "
                    "If it is a model of a newer sweepzip, upgrade"
                )
            self._models[info.model_hash] = load_model(path, self._device)
        return self._models[info.model_hash]

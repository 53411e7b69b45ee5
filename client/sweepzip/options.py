"""How a stream is coded: the options that the encoder, the clients and the commands share."""

import numbers
import os
from dataclasses import dataclass
from typing import Self, TypedDict

from sweepzip.errors import OptionError
from sweepzip.v1 import frame_pb2

DEFAULT_MAX_ERROR_M = 0.005
ERROR_BOUNDS_M = (1e-9, 1000.0)
DEPTHS = range(1, 21)
KEYFRAME_INTERVALS = range(1, 10_001)
LAYOUTS = {
    "auto": frame_pb2.LAYOUT_UNSPECIFIED,
    "octree": frame_pb2.LAYOUT_OCTREE,
    "scan": frame_pb2.LAYOUT_SCAN,
    "chain": frame_pb2.LAYOUT_CHAIN,
}
LAYOUT_NAMES = {number: name for name, number in LAYOUTS.items()}


@dataclass(frozen=True)
class Fidelity:
    """What a decoded sweep keeps. Exactly one mode is set; given none, `max_error` is 5 mm."""

    max_error: float | None = None
    lossless: bool = False
    depth: int | None = None

    def __post_init__(self) -> None:
        modes = (self.max_error is not None) + bool(self.lossless) + (self.depth is not None)
        if modes > 1:
            raise OptionError("choose only one of max_error, lossless and depth")
        if modes == 0:
            object.__setattr__(self, "max_error", DEFAULT_MAX_ERROR_M)
        elif self.depth is not None:
            object.__setattr__(self, "depth", whole_option("depth", self.depth, DEPTHS))
        elif self.max_error is not None:
            low, high = ERROR_BOUNDS_M
            if not (isinstance(self.max_error, numbers.Real) and low <= self.max_error <= high):
                raise OptionError(
                    f"max_error is {self.max_error!r}; use {low:g} to {high:g} metres, or lossless"
                )
            object.__setattr__(self, "max_error", float(self.max_error))

    def __str__(self) -> str:
        if self.max_error is not None:
            return f"max error {1000 * self.max_error:g} mm"
        return "lossless" if self.lossless else f"depth {self.depth}"

    @property
    def voxel_m(self) -> float:
        """The side of a voxel in `depth` mode."""
        assert self.depth is not None
        return 400 / (2**self.depth - 1)

    def to_proto(self) -> frame_pb2.Fidelity:
        if self.lossless:
            return frame_pb2.Fidelity(lossless=True)
        return frame_pb2.Fidelity(max_error_m=self.max_error, depth=self.depth)

    @classmethod
    def from_proto(cls, message: frame_pb2.Fidelity) -> Self:
        return cls(
            message.max_error_m if message.HasField("max_error_m") else None,
            message.lossless,
            message.depth if message.HasField("depth") else None,
        )


class CodecKeywords(TypedDict, total=False):
    """The keyword arguments of `CodecOptions.of`, for functions that pass them on."""

    max_error: float | None
    lossless: bool
    depth: int | None
    model: str | os.PathLike[str] | None
    layout: str
    keyframe_interval: int


@dataclass(frozen=True)
class CodecOptions:
    """Checked options. `model` is a name or a path; None leaves the choice to whoever encodes."""

    fidelity: Fidelity
    model: str | None
    layout: str
    keyframe_interval: int

    @classmethod
    def of(
        cls,
        *,
        max_error: float | None = None,
        lossless: bool = False,
        depth: int | None = None,
        model: str | os.PathLike[str] | None = None,
        layout: str = "auto",
        keyframe_interval: int = 10,
    ) -> Self:
        if layout not in LAYOUTS:
            raise OptionError(f"layout is {layout!r}; use one of {', '.join(LAYOUTS)}")
        return cls(
            Fidelity(max_error, lossless, depth),
            os.fspath(model) if model else None,
            layout,
            whole_option("keyframe_interval", keyframe_interval, KEYFRAME_INTERVALS),
        )

    def keywords(self) -> CodecKeywords:
        return CodecKeywords(
            max_error=self.fidelity.max_error,
            lossless=self.fidelity.lossless,
            depth=self.fidelity.depth,
            model=self.model,
            layout=self.layout,
            keyframe_interval=self.keyframe_interval,
        )

    def to_proto(self) -> frame_pb2.CodecOptions:
        return frame_pb2.CodecOptions(
            fidelity=self.fidelity.to_proto(),
            model=self.model,
            layout=LAYOUTS[self.layout],
            keyframe_interval=self.keyframe_interval,
        )

    @classmethod
    def from_proto(cls, message: frame_pb2.CodecOptions) -> Self:
        checked = cls.of(layout=LAYOUT_NAMES.get(message.layout, str(message.layout)))
        interval = message.keyframe_interval or checked.keyframe_interval
        return cls(
            Fidelity.from_proto(message.fidelity),
            message.model or None,
            checked.layout,
            whole_option("keyframe_interval", interval, KEYFRAME_INTERVALS),
        )


def whole_option(name: str, value: int, allowed: range) -> int:
    if not isinstance(value, numbers.Integral) or int(value) not in allowed:
        raise OptionError(
            f"{name} is {value!r}; use a whole number from {allowed[0]} to {allowed[-1]}"
        )
    return int(value)

"""A simulated sensor: where its rays point, and how its driver lays out the points."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sweepzip.pose import pose_of

PERIOD_NS = 100_000_000
FIELD_TYPES = {
    "intensity": "<f4",  # 0 to 0.99 in steps of 0.01.
    "reflectivity": "u1",
    "ambient": "<u2",
    "ring": "<u2",
    "t": "<u4",  # Nanoseconds since the sweep began, one value a firing.
    "timestamp": "<f8",  # Seconds since 1970, with each beam's own delay.
    "azimuth": "<f4",  # Radians.
    "distance": "<f4",  # Metres.
    "range": "<u4",  # Millimetres.
    "return": "u1",
}


@dataclass(frozen=True)
class Lidar:
    """The default resembles a 64-beam lidar on a car's roof, turning ten times a second."""

    beams: int = 64
    firings: int = 1900
    elevations_deg: tuple[float, ...] = (2.0, -24.8)
    """Of the first and the last beam, or of as many evenly spaced ones as are given."""
    offset_m: float = 0.03
    """The most that a beam's origin lies beside, above or along its ray from the centre."""
    azimuth_offset_deg: float = 3.0
    """The most that a beam points aside from its firing's azimuth."""
    azimuth_jitter_deg: float = 0.0
    """Above zero, each firing has its own azimuth, in steps of 0.01 degrees."""
    clockwise: bool = False
    rosette: bool = False
    """Trace a pattern that looks forward and never repeats, instead of cones."""
    range_step_m: float = 0.002
    noise_m: float = 0.012
    dropout: float = 0.02
    max_range_m: float = 100.0
    dual_return: bool = False
    """Follow each return with a second, mostly a copy, sometimes from further along the ray."""
    order: Literal["beam", "firing"] = "beam"
    placeholder: Literal["nan", "zero"] | None = None
    """Keep rays without a return in this form, in an organised sweep."""
    compensated: bool = False
    """Move each point to where it lies at the middle of the sweep."""
    mount: tuple[float, float, float, float, float, float] = (0, 0, 0, 0, 0, 0)
    """x, y, z in metres and roll, pitch, yaw in degrees of the sensor in the sweep's frame."""
    decimals: int | None = None
    """Round positions to this many decimal places, as a text file does."""
    xyz_type: str = "<f4"
    fields: tuple[str, ...] = ("intensity",)
    """Any of `FIELD_TYPES`."""
    serial: int = 0
    """Seeds the offsets and gains of the beams."""


@dataclass(frozen=True, eq=False)
class Rays:
    """The N rays of one sweep, in the driver's order and the sensor's frame."""

    origin: np.ndarray
    """(N, 3) metres."""
    direction: np.ndarray
    """(N, 3) unit vectors."""
    azimuth: np.ndarray
    """(N,) radians."""
    beam: np.ndarray
    firing: np.ndarray
    gain: np.ndarray
    """(N,) the factor by which the beam misjudges reflectance."""


def fire(lidar: Lidar, turn: int, rng: np.random.Generator) -> Rays:
    """The rays of the sensor's `turn`th sweep."""
    cells = np.arange(lidar.beams * lidar.firings)
    if lidar.order == "beam":
        beam, firing = np.divmod(cells, lidar.firings)
    else:
        firing, beam = np.divmod(cells, lidar.beams)
    beside, above, ahead, aside, gain = np.random.default_rng(lidar.serial).uniform(
        -1, 1, (5, lidar.beams)
    )[:, beam]
    if lidar.rosette:
        azimuth, elevation = _rosette(turn + firing / lidar.firings, beam)
    else:
        given = lidar.elevations_deg
        places = np.linspace(0, len(given) - 1, lidar.beams)
        elevation = np.radians(np.interp(places, np.arange(len(given)), given))[beam]
        azimuth = np.radians(_turn_deg(lidar, rng)[firing] + lidar.azimuth_offset_deg * aside)
    cos, sin, level = np.cos(azimuth), np.sin(azimuth), np.cos(elevation)
    direction = np.column_stack([level * cos, level * sin, np.sin(elevation)])
    origin = np.column_stack([-beside * sin, beside * cos, above]) + ahead[:, None] * direction
    offset_m = 0 if lidar.rosette else lidar.offset_m
    return Rays(offset_m * origin, direction, azimuth, beam, firing, 1 + 0.15 * gain)


def _turn_deg(lidar: Lidar, rng: np.random.Generator) -> np.ndarray:
    degrees = (np.arange(lidar.firings) + 0.5) * 360 / lidar.firings - 180
    if lidar.azimuth_jitter_deg:
        jitter = rng.uniform(-1, 1, lidar.firings) * lidar.azimuth_jitter_deg
        degrees = np.round(degrees + jitter + rng.uniform(-0.5, 0.5) * 360 / lidar.firings, 2)
    return -degrees if lidar.clockwise else degrees


def _rosette(turns: np.ndarray, beam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two prisms that turn against each other, with the beams stacked just above one another."""
    bend = 0.3 * (np.exp(2j * np.pi * 12.16 * turns) + np.exp(-2j * np.pi * 7.77 * turns))
    return bend.real, 0.6 * bend.imag - 0.1 + 0.004 * beam


def rigid(x: float, y: float, z: float, roll: float, pitch: float, yaw: float) -> np.ndarray:
    """The (4, 4) transform of a position in metres and angles in degrees."""
    return pose_of((x, y, z), np.radians([roll, pitch, yaw]))

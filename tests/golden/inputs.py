"""Small simulated streams that lead the encoder into every part of the format."""

from dataclasses import replace

import numpy as np

from sweepzip import Sweep
from sweepzip_models.simulator import Lidar, drive
from sweepzip_models.simulator.lidar import FIELD_TYPES

SMALL = Lidar(beams=8, firings=120)
XYZ = [(axis, "<f4") for axis in "xyz"]


def simulated(count=2, **lidar):
    return list(drive(count, lidar=replace(SMALL, **lidar)))


def street():
    """Three sweeps, since `best` remembers two."""
    return list(drive(3, lidar=SMALL, poses=True))


def dual():
    """Organised by firings at uneven angles, with two returns a ray and a driver's fields."""
    return simulated(
        firings=90,
        order="firing",
        dual_return=True,
        azimuth_jitter_deg=0.05,
        placeholder="nan",
        dropout=0.05,
        fields=tuple(FIELD_TYPES),
    )


def organised():
    fields = ("reflectivity", "ring", "t", "range")
    return simulated(clockwise=True, placeholder="zero", dropout=0.1, fields=fields)


def timed():
    """A point's time is a term for its firing plus one for its beam."""
    (sweep,), rng = (
        simulated(1, order="firing", dropout=0.1, fields=("ring", "t")),
        np.random.default_rng(0),
    )
    firing = np.unique(sweep.points["t"], return_inverse=True)[1]
    by_firing, by_beam = rng.integers(0, 10**7, (2, SMALL.firings))
    sweep.points["t"] = by_firing[firing] + by_beam[sweep.points["ring"]]
    return [sweep]


def bearings():
    """Shuffled, so that only its position tells a point's azimuth."""
    (sweep,) = simulated(1, firings=50, fields=("azimuth",))
    sweep.points["azimuth"] = sweep.points["azimuth"].round(2)
    return [replace(sweep, points=np.random.default_rng(0).permutation(sweep.points))]


def twisted():
    return simulated(firings=300, compensated=True, fields=())


def uneven():
    """Rounded like a text file, and sorted by an azimuth that is a little off."""
    sweeps = simulated(azimuth_jitter_deg=0.2, dropout=0.2, decimals=3, fields=("ring",))
    for sweep in sweeps:
        sweep.points[[30, 31, 200, 201]] = sweep.points[[31, 30, 201, 200]]
    return sweeps


def strays():
    """Points on no ray: near, far beyond any octree, repeated, and not finite."""
    rng, sweeps = np.random.default_rng(0), []
    for sweep in simulated(1):
        extra = sweep.points[:40].copy()
        for axis in "xyz":
            extra[axis] = rng.uniform(-9, 9, len(extra))
        extra["x"][:6] = 1e4, 1e7, 1e30, np.inf, np.nan, -0.0
        extra[30:] = extra[20:30]
        sweeps.append(replace(sweep, points=np.insert(sweep.points, range(0, 800, 20), extra)))
    return sweeps


def shrub():
    """So many points off the rays, and so close together, that they get an octree."""
    (sweep,), rng = simulated(1, firings=400, fields=()), np.random.default_rng(0)
    centres = rng.uniform(-30, 30, (40, 3)) + np.array([0, 0, 60])
    leaves = centres[rng.integers(0, 40, 2050)] + rng.integers(0, 2, (2050, 3)) / 64
    return [Sweep(np.vstack([sweep.xyz, leaves]).astype(np.float32))]


def mounted():
    return simulated(order="firing", mount=(1, 0, 1.7, 0, 0, 0), fields=("intensity", "ring"))


def rosette():
    return simulated(1, beams=4, firings=400, rosette=True, order="firing")


def repeats():
    """Every third point comes again at the end."""
    (sweep,) = simulated(1, firings=80)
    return [replace(sweep, points=np.concatenate([sweep.points, sweep.points[::3]]))]


def swirl():
    """One beam whose loops cross each other, on a striped wall."""
    time = np.arange(1500)
    turn = 0.3 * (np.exp(0.011j * time) + np.exp(-0.0071j * time))
    shade = np.rint(50 + 40 * np.sin(9 * turn.imag) + np.random.default_rng(0).normal(0, 3, 1500))
    y, z = 12 * np.tan(turn.imag), 12 * np.tan(turn.real) / np.cos(turn.imag)
    return [Sweep(np.column_stack([np.full(1500, 12), y, z, shade]).astype(np.float32))]


def fields():
    """Every type, both byte orders, padding, and each form that a field can take."""
    rng, sweeps = np.random.default_rng(0), []
    for sweep in simulated(firings=80, fields=("intensity", "ambient", "ring", "distance")):
        points, count = sweep.points, len(sweep.points)
        shade = np.rint(100 * points["intensity"]).astype(np.int64)
        colour = np.column_stack([shade, 200 - shade, np.full(count, 0xC0), np.full(count, 0x7F)])
        colour[:, :2] += rng.integers(0, 8, (count, 2))
        hundredths = points["intensity"] - np.float32(0.2)
        hundredths[::50] = -0.0
        columns = {
            "x": points["x"].astype(">f4"),
            "y": points["y"].astype("<f8"),
            "z": points["z"].astype("<f2"),
            "constant": np.full(count, -7, ">i2"),
            "ambient": points["ambient"],
            "again": points["ambient"],
            "rgb": colour.astype("u1").view("<f4")[:, 0],
            "label": rng.choice([-(2**63), 10**15, 3, 2**63 - 1], count // 8 + 1).repeat(8)[:count],
            "instance": np.array([5, 900, 70_000, 2**32 - 1], "<u4")[rng.integers(0, 4, count)],
            "hit": points["distance"] < 9,
            "laser": (points["ring"] * 37 % 11).astype("i1"),
            "gain": np.sqrt(1.0 + points["ring"] * 37 % 11).astype("<f4"),
            "elevation": np.degrees(np.arctan2(points["z"], np.hypot(points["x"], points["y"]))),
            "signed": hundredths,
            "thirds": (shade // 8 / np.float32(3) + np.float32(0.7)).astype("<f4"),
            "pair": np.column_stack([np.arange(count) % 7, np.arange(count) // 9]).astype("<i4"),
            "id": (np.uint64(2**64 - 300) + np.arange(count, dtype=np.uint64)).astype(">u8"),
        }
        layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
        records = np.zeros(count, np.dtype(layout, align=True))
        for name, values in columns.items():
            records[name] = values
        sweeps.append(replace(sweep, points=records))
    return sweeps


def survey():
    """Shuffled map coordinates as whole millimetres, padded to a fixed size with repeats."""
    (sweep,), rng = simulated(1, firings=60), np.random.default_rng(0)
    xyz = rng.permutation(sweep.xyz + np.array([4.2e5, 1.9e6, 40]))
    return [Sweep(np.rint(1000 * np.vstack([xyz, xyz[:100]])).astype(np.int32))]


def remote():
    """A row of points that is too far away for any layout."""
    return [Sweep(3e9 + np.arange(300)[:, None] * np.array([0.25, 0.5, -0.75]))]


def noise():
    """Random bits, of which some are NaNs."""
    return [Sweep(np.random.default_rng(0).integers(0, 256, 250 * 12, np.uint8).view(XYZ))]


def grid():
    return [Sweep(np.indices((27, 27, 27), np.float32).reshape(3, -1).T / 4 + 1)]


def gaps():
    """A stream that goes empty, has one point, has only placeholders, and comes back."""
    first, last = simulated(firings=80)
    blank = first.points[:32].reshape(4, 8).copy()
    blank["x"] = np.nan
    between = [replace(first, points=part) for part in (first.points[:0], first.points[:1], blank)]
    return [first, *between, last]


def blind():
    """So many placeholders that the frame needs padding."""
    points = np.zeros((1030, 1024), XYZ)
    points["x"] = np.nan
    return [Sweep(points)]


def large():
    """Lanes of several tiles, with 16 strands and then with 5, and a long, dull field."""
    (sweep,) = simulated(1, beams=40, firings=1750, noise_m=0, dropout=0, fields=("return",))
    sweep.points["return"][np.random.default_rng(0).integers(0, sweep.points.size, 200)] = 2
    return [sweep, Sweep(sweep.points[:21_000])]

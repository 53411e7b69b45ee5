"""`Encoder` and `Decoder`: by mode, by sensor beside Draco and LAZ, by size and by cores."""

import ctypes
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import DracoPy
import numpy as np

import sweepzip_models
from benchmarks.speed.report import Target, memory_mib, table, timed
from benchmarks.speed.workload import check, described
from sweepzip.frame import frame_info
from sweepzip.options import Fidelity

EARLIER_BITS = {"kitti-odometry-00": 7.74, "kitti-raw-0048": 7.63}
"""A point, in the default mode, before the codec was made faster. Speed may cost 2% of them."""
HEADLINE_ROUNDS = 5
SLOW_SWEEPS = 4
"""Are enough for `best`, and for the largest sweeps."""


@dataclass(frozen=True)
class Timing:
    """Milliseconds in one direction."""

    first: float
    later: float
    """The mean of the stream after its first sweep."""
    predicted: float | None
    keyframe: float

    @classmethod
    def of(cls, seconds, keyframes):
        """The last of each is a further keyframe, which is no part of the stream."""
        ms, keyframes = 1000 * np.array(seconds), np.array(keyframes)
        predicted = None if keyframes.all() else ms[~keyframes].mean()
        later = ms[1:-1].mean() if len(ms) > 2 else ms[-1]
        return cls(ms[0], later, predicted, ms[1:][keyframes[1:]].mean())

    @property
    def per_s(self):
        return 1000 / self.later


@dataclass(frozen=True)
class Run:
    layout: str
    bits: float
    encode: Timing
    decode: Timing
    peak_mib: float
    added_mib: float
    """How far the peak lay above what the process held before."""


def run(sweeps, options, warm=None):
    """Time a stream, after one over the start of `warm` (or of itself) has loaded the kernels."""
    _round_trip((warm or sweeps)[:2], options)
    if multiprocessing.parent_process():  # Only a run apart reports memory.
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
    idle_mib = memory_mib("VmRSS")
    frames, encode_s, decoded, decode_s = _round_trip(sweeps, options)
    peak_mib, infos = memory_mib("VmHWM"), list(map(frame_info, frames))
    check([*sweeps, sweeps[-1]], decoded, options)
    keyframes = [info.keyframe for info in infos]
    return Run(
        "/".join(dict.fromkeys(info.layout for info in infos)),
        8 * sum(map(len, frames[:-1])) / sum(sweep.points.size for sweep in sweeps),
        Timing.of(encode_s, keyframes),
        Timing.of(decode_s, keyframes),
        peak_mib,
        peak_mib - idle_mib,
    )


def run_apart(cores, *arguments):
    """`run` in a fresh process."""
    allowed, spawn = sorted(os.sched_getaffinity(0))[:cores], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, os.sched_setaffinity, (0, allowed)) as process:
        return process.submit(run, *arguments).result()


def _round_trip(sweeps, options):
    encoder, decoder = sweepzip_models.Encoder(**options), sweepzip_models.Decoder()
    encoded = [timed(encoder.encode, sweep) for sweep in sweeps]
    frames, encode_s = zip(*encoded, timed(encoder.encode, sweeps[-1], keyframe=True), strict=True)
    decoded, decode_s = zip(*(timed(decoder.decode, frame) for frame in frames), strict=True)
    return frames, encode_s, decoded, decode_s


def modes(workload):
    clip, targets = workload.headline[0], []
    print(f"{clip.name}, {clip.points:,} points\n")
    kinds = ("Encode, sweeps/s", "Decode", "Predicted frame, ms", "Decode", "Keyframe, ms")
    with table("Mode", "Layout", "Bits a point", *kinds, "Decode", "First sweep, ms") as row:
        for options in workload.modes:
            done = run(clip.sweeps[: SLOW_SWEEPS if "model" in options else 11], options)
            encode, decode = done.encode, done.decode
            rates = encode.per_s, decode.per_s
            ms = encode.predicted, decode.predicted, encode.keyframe, decode.keyframe, encode.first
            row(described(options), done.layout, done.bits, *rates, *ms)
            if options == {"depth": 16}:
                what = f"{clip.name}, depth 16 with intensity: sweeps/s, the slower way"
                targets.append(Target(what, min(rates), at_least=3))
    return targets


def sensors(workload):
    targets = []
    ours = ("Layout", "Sensor fit, ms", "Bits a point", "Encode, ms", "Decode")
    peers = ("Draco: bits", "Encode, ms", "Decode", "LAZ: bits", "Encode, ms", "Decode")
    with table("Sweeps", "Points", *ours, *peers) as row:
        for clip in dict.fromkeys((*workload.sizes, *workload.others, *workload.real)):
            largest = clip is workload.sizes[-1]
            done = run(clip.sweeps, {}, workload.sizes[-2].sweeps if largest else None)
            both = done.encode.later, done.decode.later
            peers = _peers(clip.sweeps[: 2 if largest else 3])
            row(clip.name, clip.points, done.layout, _fit_ms(clip), done.bits, *both, *peers)
            if clip is workload.sizes[0]:
                targets += _each_way("1,000 points", "ms", both, at_most=10)
            if clip in workload.headline:
                targets += _headline_targets(clip)
    return targets


def _headline_targets(clip):
    def draco_ms(sweep):
        xyz = np.nan_to_num(sweep.xyz).astype(np.float32)
        return 1000 * timed(DracoPy.encode, xyz, quantization_bits=15, compression_level=10)[1]

    ours, draco = [], []
    for _ in range(HEADLINE_ROUNDS):
        done = run(clip.sweeps, {})
        ours.append([done.encode.later, done.decode.later])
        draco.append([mean(map(draco_ms, clip.sweeps))])
    targets = _each_way(clip.name, "sweeps/s", 1000 / np.median(ours, axis=0), at_least=20)
    ratios = np.median(np.divide(ours, draco), axis=0)
    targets += _each_way(clip.name, "time over Draco's to encode", ratios, at_most=0.9)
    if earlier := EARLIER_BITS.get(clip.name):
        targets.append(Target(f"{clip.name}: bits a point", done.bits, at_most=1.02 * earlier))
    return targets


def _each_way(subject, unit, figures, **limit):
    pairs = zip(("encoding", "decoding"), figures, strict=True)
    return [Target(f"{subject}, {way}: {unit}", figure, **limit) for way, figure in pairs]


def _fit_ms(clip):
    from sweepzip_models.sensor import SensorTracker

    return 1000 * timed(SensorTracker().track, clip.sweeps[0].xyz)[1]


def _peers(sweeps):
    """Draco's and LAZ's bits and milliseconds. The first sweep chooses their settings."""
    from sweepzip_models.evaluation.coders import PeerCoder, Preparer
    from sweepzip_models.evaluation.peers import Draco, Laz

    draco, preparer = Draco(), Preparer(Fidelity())
    draco.settings = ("k-d tree",)
    coders = [PeerCoder(peer, preparer) for peer in (draco, Laz())]
    trips = [[coder.round_trip(sweep) for coder in coders] for sweep in sweeps]
    for own in zip(*trips, strict=True):
        yield 8 * sum(trip.size_bytes for trip in own) / sum(each.points.size for each in sweeps)
        yield 1000 * mean(trip.encode_s for trip in own[1:] or own)
        yield 1000 * mean(trip.decode_s for trip in own[1:] or own)


def scaling(workload):
    targets, (small, large) = [], workload.sizes[-2:]
    tenfold, warm = 10 * small.points / large.points, workload.sizes[1].sweeps
    headings = ("Points", "Encode, ms", "Decode, ms", "Peak MiB", "Of which for the sweeps")
    with table("Layout", *headings) as row:
        for layout in workload.layouts:
            figures = {}
            for clip in dict.fromkeys(workload.sizes):
                options, sweeps = {"layout": layout}, clip.sweeps[: len(large.sweeps)]
                apart = clip in (small, large)
                done = run_apart(2, sweeps, options, warm) if apart else run(clip.sweeps, options)
                memory = (done.peak_mib, done.added_mib) if apart else (None, None)
                figures[clip] = done.encode.later, done.decode.later, memory[1]
                row(layout, clip.points, *figures[clip][:2], *memory)
            kinds = ("time to encode", "time to decode", "memory")
            for kind, less, more in zip(kinds, figures[small], figures[large], strict=True):
                what = f"Ten times the points, {layout}: times the {kind}"
                targets.append(Target(what, tenfold * more / max(less, 1), at_most=12))
    return targets


def cores(workload):
    targets = []
    with table("Sweeps", "One core: encode, sweeps/s", "Decode", "Two: encode", "Decode") as row:
        for clip in workload.headline:
            one, two = run_apart(1, clip.sweeps, {}), run(clip.sweeps, {})
            rates = one.encode.per_s, one.decode.per_s
            row(clip.name, *rates, two.encode.per_s, two.decode.per_s)
            targets += _each_way(f"{clip.name} on one core", "sweeps/s", rates, at_least=10)
    return targets

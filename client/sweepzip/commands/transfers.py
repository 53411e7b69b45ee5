"""The work of `upload` and `fetch`: between a server and files."""

import hashlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sweepzip.commands.progress import sweep_progress
from sweepzip.errors import FileError, OptionError
from sweepzip.formats.items import Coded
from sweepzip.formats.packed import Packed, is_packed
from sweepzip.formats.source import Source
from sweepzip.frame import frame_info
from sweepzip.options import CodecOptions
from sweepzip.remote.blocking import Client
from sweepzip.remote.errors import RejectedError
from sweepzip.remote.names import checked_stream
from sweepzip.sweep import Sweep
from sweepzip.text import printable
from sweepzip.wire import sweep_to_proto

T = TypeVar("T")


@dataclass
class Sent:
    sweeps: int = 0
    frame_bytes: int = 0
    rejected: int = 0


def upload_path(
    client: Client,
    path: Path,
    vehicle: str,
    sensor: str,
    topic: str | None,
    fields: str | None,
    codec: dict[str, Any],
) -> Sent:
    """A repeat adds no sweep: the recording id is a segment's own, or a hash of the input."""
    checked_stream(vehicle, sensor)
    options, sent = CodecOptions.of(**codec), Sent()

    def on_rejected(error: RejectedError) -> None:
        sent.rejected += 1
        print(printable(f"warning: {error}"), file=sys.stderr)

    client.info()  # A wrong address or token should fail before a long input is read.
    if not is_packed(path):
        source = Source(path, [topic] if topic else [], fields)
        total = sum(source.streams.values())
        recording = _digest(
            _progress("Reading", map(_sweep_bytes, source.sweeps()), total), options
        )
        frames = client.compress(
            source.sweeps(), vehicle, sensor, recording=recording, on_rejected=on_rejected, **codec
        )
        for frame in _progress("Uploading", frames, total):
            sent.frame_bytes += len(frame)
            sent.sweeps += 1
        return sent
    if options != CodecOptions.of() or fields:
        raise OptionError(f"{path} is already compressed, so codec options cannot apply to it")
    packed = Packed(path)
    stream = packed.stream(topic)

    def coded() -> Iterator[Coded]:
        return (c for c in packed.items() if isinstance(c, Coded) and c.stream == stream)

    def frames_of(run: Iterable[Coded]) -> Iterator[bytes]:
        for item in run:
            sent.sweeps -= item.repeat
            sent.frame_bytes += 0 if item.repeat else len(item.frame)
            yield item.frame

    digest = _digest(item.frame for item in coded())
    for (recording, number), run in _runs(_progress("Uploading", coded())):
        recording = recording or f"{digest}-{number}"
        taken = client.upload(
            frames_of(run), vehicle, sensor, recording=recording, on_rejected=on_rejected
        )
        sent.sweeps += taken
    return sent


def only_sensor(client: Client, vehicle: str) -> str:
    sensors = [stream.sensor for stream in client.streams(vehicle, names_only=True)]
    if not sensors:
        raise OptionError(f"nothing is stored for the vehicle {vehicle!r}")
    if len(sensors) > 1:
        raise OptionError(
            f"{vehicle} has the sensors {', '.join(sensors)}; choose one with --sensor"
        )
    return sensors[0]


def shown(items: Iterable[T]) -> Iterator[T]:
    """The items, with progress on a terminal. Finding none is an error."""
    empty = True
    for item in _progress("Fetching", items):
        empty = False
        yield item
    if empty:
        raise FileError("the range holds no sweep; `sweepzip streams` shows what is stored")


def _progress(action: str, items: Iterable[T], total: int | None = None) -> Iterator[T]:
    with sweep_progress(action, total) as advance:
        for item in items:
            yield item
            advance()


def _runs(items: Iterable[Coded]) -> Iterator[tuple[tuple[str, int], Iterator[Coded]]]:
    """Sequences fall where a segment repeats frames, or where another encoder's begin."""
    number, last = 0, -1

    def run(item: Coded) -> tuple[str, int]:
        nonlocal number, last
        sequence = frame_info(item.frame).sequence
        number, last = number + (sequence <= last), sequence
        return item.recording, number

    return itertools.groupby(items, run)


def _sweep_bytes(sweep: Sweep) -> bytes:
    return sweep_to_proto(sweep).SerializeToString(deterministic=True)


def _digest(content: Iterable[bytes], choices: object = None) -> str:
    digest = hashlib.sha256(repr(choices).encode())
    for part in content:
        digest.update(part)
    return digest.hexdigest()[:32]

"""Commands that talk to a server."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sweepzip.commands.flags import Codec, Fields, Force, Json, Server, Topic, with_groups
from sweepzip.errors import OptionError

if TYPE_CHECKING:
    from sweepzip import Client
    from sweepzip.remote.results import Coverage

app = typer.Typer()

_TIME = "ISO 8601 (UTC unless it says otherwise) or nanoseconds."

Vehicle = Annotated[str, Option(metavar="ID", help="The vehicle.")]
Start = Annotated[str | None, Option(metavar="TIME", help=f"Inclusive. {_TIME}")]
End = Annotated[str | None, Option(metavar="TIME", help=f"Exclusive. {_TIME}")]


def _client(server: Server) -> "Client":
    from sweepzip import Client

    endpoint = server.endpoint()
    return Client(
        endpoint.address, token=endpoint.token, tls=endpoint.tls, retry_s=endpoint.retry_s
    )


@app.command()
@with_groups
def upload(
    input: Annotated[Path, Argument(help="Sweeps in any format, a compressed file, or segments.")],
    vehicle: Vehicle,
    codec: Codec,
    server: Server,
    sensor: Annotated[str, Option(metavar="NAME", help="The sensor.")] = "lidar",
    topic: Topic = None,
    fields: Fields = None,
    as_json: Json = False,
) -> None:
    """Send sweeps to a server's archive, and end once all are durable. It is safe to repeat."""
    from sweepzip.commands.transfers import upload_path

    with _client(server) as client:
        sent = upload_path(client, input, vehicle, sensor, topic, fields, vars(codec))
    if as_json:
        print(json.dumps(asdict(sent) | {"vehicle": vehicle, "sensor": sensor}))
    else:
        print(
            f"{sent.sweeps:,} sweeps are durable as {vehicle}/{sensor}: {sent.frame_bytes:,} bytes"
        )
    if sent.rejected:
        print(f"error: {sent.rejected:,} sweeps were rejected", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
@with_groups
def fetch(
    output: Annotated[Path, Argument(help="A folder, or a file with a format's suffix.")],
    vehicle: Vehicle,
    server: Server,
    sensor: Annotated[
        str | None, Option(metavar="NAME", help="The sensor, if the vehicle has several.")
    ] = None,
    start: Start = None,
    end: End = None,
    format: Annotated[str | None, Option(help="The output's format, such as bin or pcd.")] = None,
    fields: Annotated[
        str | None, Option(metavar="LIST", help="Keep only these fields beside x, y and z.")
    ] = None,
    frames: Annotated[
        bool, Option("--frames", help="Write the frames undecoded, as a compressed .mcap file.")
    ] = False,
    preview: Annotated[bool, Option("--preview", help="Coarse positions of keyframes.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a time range of a stream to files, and report its gaps."""
    from sweepzip import Gap, write
    from sweepzip.commands.transfers import only_sensor, shown
    from sweepzip.framefile import write_frames

    if frames and (preview or fields or format or output.suffix.lower() != ".mcap"):
        raise OptionError("--frames writes a .mcap file, with no --format, --fields or --preview")
    gaps: list[Gap] = []

    def on_gap(gap: Gap) -> None:
        gaps.append(gap)
        print(f"warning: {gap}", file=sys.stderr)

    with _client(server) as client:
        stream = (vehicle, sensor or only_sensor(client, vehicle))
        if frames:
            found = client.retrieve_frames(*stream, start, end, on_gap=on_gap)
            count = write_frames(output, shown(found), stream="/".join(stream), force=force)
        else:
            names = [name.strip() for name in fields.split(",")] if fields else None
            sweeps = client.retrieve(
                *stream, start, end, fields=names, preview=preview, on_gap=on_gap
            )
            count = write(output, shown(sweeps), format, force)
    if as_json:
        print(json.dumps({"sweeps": count, "output": str(output), "gaps": list(map(asdict, gaps))}))
    else:
        print(f"wrote {count:,} {'frames' if frames else 'sweeps'} to {output}")
    if any(gap.cause == "damaged" for gap in gaps):
        print("error: part of the range is damaged, and was left out", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
@with_groups
def streams(
    server: Server,
    vehicle: Annotated[str | None, Option(metavar="ID", help="Only this vehicle.")] = None,
    sensor: Annotated[str | None, Option(metavar="NAME", help="Only this sensor.")] = None,
    start: Start = None,
    end: End = None,
    as_json: Json = False,
) -> None:
    """List what a server holds. A gap lies between each span of a stream and the next."""
    with _client(server) as client:
        found = client.streams(vehicle, sensor, start, end)
    print(
        json.dumps(list(map(_facts, found))) if as_json else _listing(found) or "nothing is stored"
    )


@app.command()
@with_groups
def delete(
    vehicle: Vehicle,
    server: Server,
    sensor: Annotated[str | None, Option(metavar="NAME", help="Only this sensor.")] = None,
    start: Start = None,
    end: End = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a vehicle from the archive, or the segments that lie wholly in a time range."""
    since, until = _spelled_out(start) or "the start", _spelled_out(end) or "the end"
    if not yes:
        what = f"{vehicle}/{sensor or '*'} from {since} to {until}"
        typer.confirm(f"Remove {what} for good?", abort=True, err=True)
    with _client(server) as client:
        deletion = client.delete(vehicle, sensor, start, end)
    removed, kept = deletion.removed, deletion.kept_segments
    if as_json:
        print(json.dumps({"removed": list(map(_facts, removed)), "kept_segments": kept}))
    else:
        print(f"removed\n{_listing(removed)}" if removed else "removed nothing")
        if kept:
            print(f"kept {kept:,} segments that reach outside the range, or that later ones need")


def _spelled_out(time: str | None) -> str | None:
    """As nanoseconds, 20250601 and 1750000000 lie in 1970, and everything after them would go."""
    from sweepzip.remote.times import to_iso, to_ns

    if time is None:
        return None
    meant = to_iso(to_ns(time))
    if time.strip().isdecimal() and len(time.strip()) in range(4, 17):
        raise OptionError(
            f"the time {time} is {meant} if it counts nanoseconds, but may be a date or have "
            "another unit; write it in ISO 8601, as in 2025-06-01T12:30:00Z"
        )
    return meant


def _facts(coverage: "Coverage") -> dict[str, object]:
    return asdict(coverage) | {"sweeps": coverage.sweeps}


def _listing(found: Sequence["Coverage"]) -> str:
    from sweepzip.remote.times import to_iso

    lines = []
    for stream in found:
        name = f"{stream.vehicle}/{stream.sensor}"
        lines.append(f"{name}: {stream.sweeps:,} sweeps, {stream.stored_bytes:,} bytes")
        lines += (
            f"  {to_iso(span.start_ns)} to {to_iso(span.end_ns)}  {span.sweeps:,} sweeps"
            for span in stream.spans
        )
    return "\n".join(lines)

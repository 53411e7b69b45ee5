"""Commands that show what a file holds."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweepzip.commands.flags import Fields, Json
from sweepzip.text import printable

if TYPE_CHECKING:
    from sweepzip.formats.contents import Contents, Stream

app = typer.Typer()


@app.command()
def inspect(
    input: Annotated[
        Path, typer.Argument(help="A compressed file, a folder of segments, or any input.")
    ],
    fields: Fields = None,
    as_json: Json = False,
) -> None:
    """Show a file's streams, time range, fidelity, model, layout and bytes for each field."""
    from sweepzip.formats.contents import contents_of

    contents = contents_of(input, fields)
    print(json.dumps(contents, default=vars) if as_json else "\n".join(_lines(contents)))


def _lines(contents: "Contents") -> Iterator[str]:
    from rich.filesize import decimal

    line = decimal(contents.bytes)
    if contents.source_bytes is not None:
        line += (
            f", from {contents.source!r} ({_counted(Counter(contents.source_formats))} files, "
            f"{decimal(contents.source_bytes)}), {contents.fidelity}"
        )
    yield line
    for name, stream in contents.streams.items():
        yield f"\nstream {name!r}"
        yield from (f"  {label:<9} {text}" for label, text in _stream_rows(stream))
    if contents.other_topics or contents.other_files:
        yield "\ncarried"
    for name, count in contents.other_topics.items():
        yield f"  topic {name!r}: {count:,} messages"
    if contents.other_files:
        yield f"  {contents.other_files:,} other files"


def _stream_rows(stream: "Stream") -> Iterator[tuple[str, str]]:
    import numpy as np

    keyframes = f" ({stream.keyframes:,} keyframes)" if stream.layouts else ""
    yield "sweeps", f"{stream.sweeps:,}{keyframes}, {stream.points:,} points"
    first, last = (np.datetime64(t, "ns") for t in (stream.earliest_ns, stream.latest_ns))
    yield "time", f"{first}Z to {last}Z ({(stream.latest_ns - stream.earliest_ns) / 1e9:.3f} s)"
    if stream.layouts:
        yield "fidelity", _counted(stream.fidelity)
        yield "model", _counted(stream.models)
        yield "layout", _counted(stream.layouts)
    rest = max(stream.bytes - stream.bytes_by_field.total(), 0)
    sizes = [(printable(name), size) for name, size in stream.bytes_by_field.items()]
    sizes += [("(headers)" if stream.layouts else "(padding)", rest), ("(total)", stream.bytes)]
    width = max(len(name) for name, _ in sizes)
    for row, (name, size) in enumerate(sizes):
        bits = 8 * size / max(stream.points, 1)
        yield "" if row else "bytes", f"{name:<{width}} {size:>14,} {bits:8.2f} bits a point"


def _counted(counts: Counter[str]) -> str:
    if len(counts) == 1:
        return printable(next(iter(counts)))
    return ", ".join(f"{printable(name)} ({count:,})" for name, count in counts.most_common())

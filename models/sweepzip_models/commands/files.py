"""Commands that compress, restore, verify and draw files."""

import json
import time
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option, Typer

from sweepzip.commands import flags

app = Typer()

Compressed = Annotated[Path, Argument(help="A compressed file, or a folder of archive segments.")]
Topics = Annotated[
    list[str] | None,
    Option("--topic", help="A PointCloud2 topic or a subfolder; repeatable.", show_default="all"),
]
Models = Annotated[
    list[str] | None, Option("--model", metavar="PATH", help="Your own weights file; repeatable.")
]
Jobs = Annotated[
    int | None,
    Option(min=1, max=256, help="Worker processes.", show_default="by input size and cores"),
]


@app.command()
@flags.with_groups
def compress(
    input: Annotated[Path, Argument(help="A point-cloud file, a ROS log, or a folder of them.")],
    output: Annotated[Path, Argument(help="The .mcap file to write.")],
    codec: flags.Codec,
    device: flags.Device = "auto",
    topics: Topics = None,
    fields: flags.Fields = None,
    jobs: Jobs = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Compress the sweeps of a file or folder, and carry everything else in it."""
    from sweepzip.formats.source import Source
    from sweepzip.options import CodecOptions
    from sweepzip_models.files.jobs import Machine, compress

    start = time.perf_counter()
    options = CodecOptions.of(**vars(codec))
    source = Source(input, topics or (), fields, ignore=output)
    tally = compress(source, output, options, Machine(device, jobs), force)
    before, after, seconds = source.size, output.stat().st_size, time.perf_counter() - start
    _report(
        as_json,
        f"{tally}: {decimal(before)} to {decimal(after)} ({before / after:.1f}x, "
        f"{8 * after / max(tally.points, 1):.2f} bits a point), "
        f"{options.fidelity}, {seconds:.1f} s",
        vars(tally) | {"input_bytes": before, "output_bytes": after, "seconds": seconds},
    )


@app.command()
def decompress(
    input: Compressed,
    output: Annotated[Path, Argument(help="The file or folder to write.")],
    format: Annotated[
        str | None, Option(help="A suffix, such as bin, pcd or mcap.", show_default="the source's")
    ] = None,
    topics: Topics = None,
    models: Models = None,
    device: flags.Device = "auto",
    jobs: Jobs = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Restore a compressed file's source, or write its sweeps in another format."""
    from sweepzip.formats.packed import Packed
    from sweepzip_models.files.jobs import Machine, decompress

    start, machine = time.perf_counter(), Machine(device, jobs, models or ())
    tally = decompress(Packed(input), output, format, topics or (), machine, force)
    seconds = time.perf_counter() - start
    _report(
        as_json,
        f"{tally} written to {str(output)!r}, {seconds:.1f} s",
        vars(tally) | {"seconds": seconds},
    )


@app.command()
def verify(
    original: Annotated[Path, Argument(help="What was compressed.")],
    input: Compressed,
    topic: flags.Topic = None,
    fields: flags.Fields = None,
    models: Models = None,
    device: flags.Device = "auto",
    jobs: Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Decode a file, compare it with the original, and print the worst error."""
    from sweepzip.formats.packed import Packed
    from sweepzip_models.files.comparison import compare
    from sweepzip_models.files.jobs import Machine, Tally

    verdict = compare(original, Packed(input), topic, fields, Machine(device, jobs, models or ()))
    _report(
        as_json,
        f"ok: {Tally(verdict.sweeps, verdict.points)}, "
        f"worst error {1000 * verdict.worst_error_m:.3f} mm ({verdict.fidelity})",
        vars(verdict),
    )


@app.command()
def plot(
    input: Annotated[Path, Argument(help="A compressed file, or any input of compress.")],
    output: Annotated[Path, Argument(help="The picture to write.")] = Path("sweep.png"),
    original: Annotated[Path | None, Option(help="Adds a map of the errors.")] = None,
    index: Annotated[int, Option(min=0, help="Which sweep, from 0.")] = 0,
    topic: flags.Topic = None,
    fields: flags.Fields = None,
    models: Models = None,
    force: flags.Force = False,
) -> None:
    """Draw one sweep from above, as a PNG."""
    from sweepzip.atomic import publish
    from sweepzip.errors import FileError
    from sweepzip.formats import read
    from sweepzip.formats.packed import Packed, is_packed
    from sweepzip.options import Fidelity
    from sweepzip_models.files.jobs import Machine
    from sweepzip_models.files.picture import decode_one, draw, nth

    if output.suffix.lower() != ".png":
        raise FileError(f"{output}: a picture's name must end in .png")
    with publish(output, force=force) as draft:
        if is_packed(input):
            packed = Packed(input)
            sweep, fidelity = decode_one(packed, topic, index, Machine(models=models or ()))
            if packed.origin:
                fields, topic = fields or packed.origin.fields, packed.stream(topic)
        else:
            sweep, fidelity = nth(read(input, topic, fields), index, input), Fidelity()
        before = nth(read(original, topic, fields), index, original) if original else None
        draw(draft, sweep, before, fidelity)
    print(f"wrote {str(output)!r}")


def _report(as_json: bool, line: str, values: dict[str, object]) -> None:
    print(json.dumps(values) if as_json else line)

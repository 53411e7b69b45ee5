"""Flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sweepzip.errors import OptionError

if TYPE_CHECKING:
    from sweepzip.remote.endpoint import Endpoint

_CODEC = "Codec"

MaxError = Annotated[
    float | None,
    Option(
        metavar="METRES",
        help="Farthest that a point may move.",
        show_default="0.005",
        rich_help_panel=_CODEC,
    ),
]
Lossless = Annotated[bool, Option("--lossless", help="Keep every bit.", rich_help_panel=_CODEC)]
Depth = Annotated[
    int | None,
    Option(
        metavar="D",
        help="Keep one point for each voxel of side 400 / (2^D - 1) m, and drop point order.",
        rich_help_panel=_CODEC,
    ),
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="A shipped model, or a weights file.", rich_help_panel=_CODEC),
]
Layout = Annotated[str, Option(help="auto, scan, chain or octree.", rich_help_panel=_CODEC)]
KeyframeInterval = Annotated[
    int, Option(metavar="N", help="Frames from one keyframe to the next.", rich_help_panel=_CODEC)
]
Device = Annotated[str, Option(help="auto, cpu or cuda.", rich_help_panel=_CODEC)]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, Option("--force", help="Overwrite the output.")]
Topic = Annotated[str | None, Option(help="The topic or subfolder, if the input has several.")]
Fields = Annotated[
    str | None,
    Option(
        metavar="LIST", help="The columns of .bin files and plain arrays, as in x,y,z,ring:uint16."
    ),
]


def grouped_option(panel: str) -> Callable[..., Any]:
    """Makes the options of one panel of `--help`."""

    def option(help: str, metavar: str | None = None, **more: Any) -> Any:
        return Option(help=help, metavar=metavar, rich_help_panel=panel, **more)

    return option


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of its dataclass parameters."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in parameters.items()
        if hasattr(parameter.annotation, "__dataclass_fields__")
    }

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, members in groups.items():
            values[name] = parameters[name].annotation(**{m: values.pop(m) for m in members})
        command(**values)

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for member in groups.get(name, {name: parameter}).values()
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


@dataclasses.dataclass(frozen=True)
class Codec:
    """The codec's flags as a group. `vars` of it are the keywords of `CodecOptions.of`."""

    max_error: MaxError = None
    lossless: Lossless = False
    depth: Depth = None
    model: Model = None
    layout: Layout = "auto"
    keyframe_interval: KeyframeInterval = 10


_server = grouped_option("Server")


@dataclasses.dataclass(frozen=True)
class Server:
    server: Annotated[str, _server("A server or a gateway.", "HOST:PORT")] = "localhost:50051"
    token: Annotated[
        str | None, _server("An access token. The variable keeps it out of process lists.")
    ] = None
    token_file: Annotated[Path | None, _server("A file with the token, read for each call.")] = None
    tls: Annotated[
        bool | None, _server("Encrypt the connection.", show_default="on, except to loopback")
    ] = None
    ca: Annotated[Path | None, _server("Trust this authority.", "PEM")] = None
    cert: Annotated[Path | None, _server("A client certificate, for mutual TLS.", "PEM")] = None
    key: Annotated[Path | None, _server("The key of --cert.", "PEM")] = None
    retry_s: Annotated[float, _server("Give up after failing for this long.", min=0)] = 120

    def endpoint(self) -> "Endpoint":
        from sweepzip.remote.endpoint import Endpoint, Tls, read_text

        files = self.ca or self.cert or self.key
        if files and self.tls is False:
            raise OptionError("certificates were given, but TLS was turned off")
        if self.token and self.token_file:
            raise OptionError("give a token or a token file, not both")
        if self.token_file:
            read_text(self.token_file)  # Or a gateway would start, and fail only on forwarding.
        token = functools.partial(read_text, self.token_file) if self.token_file else self.token
        tls = Tls(self.ca, self.cert, self.key) if files else self.tls
        return Endpoint(self.server, token, tls, self.retry_s)

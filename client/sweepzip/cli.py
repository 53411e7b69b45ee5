"""The root of the command line. Each package adds its commands through an entry point."""

import logging
import os
import signal
import sys
from importlib.metadata import entry_points

import typer

from sweepzip.errors import SweepzipError
from sweepzip.text import printable


class _Printable(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)


def _unwind_on_signals() -> None:
    """As Ctrl-C does, so that no draft stays behind. One that `nohup` ignores stays ignored."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def main() -> None:
    # gRPC's own lines would come before an error, and between a server's lines of JSON.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    app = typer.Typer(
        help="Compress LiDAR streams, on files or through a server.",
        epilog="Each flag has an environment variable: --max-error is SWEEPZIP_MAX_ERROR.",
        no_args_is_help=True,
    )
    for entry in entry_points(group="sweepzip.commands"):
        app.add_typer(entry.load())
    command = typer.main.get_command(app)
    for subcommand in getattr(command, "commands", {}).values():
        for flag in subcommand.params:
            if flag.param_type_name == "option":
                flag.envvar = "SWEEPZIP_" + flag.opts[0].lstrip("-").replace("-", "_").upper()
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    logging.basicConfig(handlers=[handler])
    _unwind_on_signals()
    try:
        command()
    except (SweepzipError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)

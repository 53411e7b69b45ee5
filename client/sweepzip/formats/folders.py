"""The files below a folder, in the order that people number them."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from sweepzip.atomic import is_draft
from sweepzip.errors import FileError


def natural_key(path: PurePath) -> list[tuple[str, int, str]]:
    """Sorts 1, 2, 10, and seconds such as 1700000000.25 by their value."""
    pieces = re.findall(r"(\D*)(?:(\d{10})\.(\d+)|(\d*))", path.name)
    return [
        (text.lower(), int(seconds or whole or -1), fraction)
        for text, seconds, fraction, whole in pieces
    ]


def files_below(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, since data sets are often assembled from them."""
    if folder.resolve() in ancestors:
        raise FileError(f"{folder} links back to a folder that contains it")
    entries = sorted(sorted(folder.iterdir()), key=natural_key)
    for entry in entries:
        if entry.is_file():
            yield entry
        elif not entry.is_dir():
            raise FileError(f"{entry} is a broken link, or not a regular file")
    for entry in entries:
        if entry.is_dir() and not is_draft(entry):
            yield from files_below(entry, (*ancestors, folder.resolve()))


def is_hidden(name: PurePath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.parts)

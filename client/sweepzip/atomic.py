"""Output that appears whole or not at all."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sweepzip.disk import sync
from sweepzip.errors import FileError

_DRAFT_PREFIX = ".sweepzip-"
"""Of the folders that hold drafts. A process that is killed outright leaves one behind."""


@contextmanager
def publish(
    path: Path,
    *,
    folder: bool = False,
    force: bool = False,
    supersedes: Callable[[Path], Iterable[Path]] = lambda folder: (),
) -> Iterator[Path]:
    """Yield a draft path, and move the file or folder made there to `path` if all went well.

    Forced onto a folder that has files, the draft replaces those of the same name and removes
    those that `supersedes` finds in each folder that it writes to. All others stay.
    """
    path = path.resolve()
    _check_vacant(path, folder, force)
    path.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point, or all that the user can write to.
    home = path if path.is_dir() else path.parent
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=home) as scratch:
        draft = Path(scratch, path.name)
        if folder:
            draft.mkdir()
        yield draft
        for made in (*draft.rglob("*"), draft):
            sync(made)
        _check_vacant(path, folder, force)
        if path.is_dir():
            _merge(draft, path, supersedes)
        else:
            draft.replace(path)
        sync(home)


def is_draft(entry: Path) -> bool:
    return entry.name.startswith(_DRAFT_PREFIX)


def _check_vacant(path: Path, folder: bool, force: bool) -> None:
    if not path.exists():
        return
    if not (path.is_dir() if folder else path.is_file()):
        raise FileError(f"{path} exists and is not a {'folder' if folder else 'regular file'}")
    if not force and (not folder or not all(map(is_draft, path.iterdir()))):
        raise FileError(f"{path} exists; choose another name, or overwrite it with --force")


def _merge(draft: Path, path: Path, supersedes: Callable[[Path], Iterable[Path]]) -> None:
    made = {entry: path / entry.relative_to(draft) for entry in sorted(draft.rglob("*"))}
    for entry, target in made.items():
        _check_vacant(target, entry.is_dir(), force=True)
    folders = {target.parent for target in made.values()}
    stale = {file for folder in folders for file in supersedes(folder)}.difference(made.values())
    for entry, target in made.items():
        if entry.is_dir():
            target.mkdir(exist_ok=True)
        else:
            entry.replace(target)
    for file in stale:
        file.unlink()

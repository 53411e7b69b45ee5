"""Reading from a server in a forked process, such as a DataLoader worker.

gRPC hangs in a fork of a process that has used it. So the fork has a freshly started process, its
deputy, make the calls. A deputy ends when its pipe closes.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection as Pipe
from typing import Any

from sweepzip.remote.aio import log_gap
from sweepzip.remote.endpoint import Endpoint
from sweepzip.remote.results import Gap

METHODS = ("info", "streams", "retrieve", "retrieve_frames", "delete")

_idle: list[Pipe] = []
os.register_at_fork(after_in_child=_idle.clear)


def call(
    endpoint: Endpoint, method: str, *args: Any, **keywords: Any
) -> Generator[Any, None, None]:
    """What a method of `Client` yields, or its one result."""
    on_gap = keywords.pop("on_gap", None) or log_gap
    if callable(endpoint.token):
        endpoint = replace(endpoint, token=endpoint.token())
    try:
        pipe = _idle.pop()
    except IndexError:
        pipe = _start()
    try:
        pipe.send((endpoint, method, args, keywords))
        while (item := pipe.recv()) is not None and not isinstance(item, Exception):
            if isinstance(item, Gap):
                on_gap(item)
            else:
                yield item
    except GeneratorExit:
        pipe.send(None)  # The caller has had enough, and the deputy is worth keeping.
        while (item := pipe.recv()) is not None and not isinstance(item, Exception):
            pass
        item = None
    _idle.append(pipe)
    if item is not None:
        raise item


def _start() -> Pipe:
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        arguments = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        subprocess.Popen(arguments, pass_fds=[theirs.fileno()], start_new_session=True)
    return ours


def _serve(pipe: Pipe) -> None:
    from sweepzip import Client

    clients: dict[Endpoint, Client] = {}
    while True:
        if (order := pipe.recv()) is None:
            continue
        endpoint, method, args, keywords = order
        try:
            function = getattr(clients.setdefault(endpoint, Client(**vars(endpoint))), method)
            if method.startswith("retrieve"):
                for item in function(*args, **keywords, on_gap=pipe.send):
                    pipe.send(item)
                    if pipe.poll():
                        break
            else:
                pipe.send(function(*args, **keywords))
        except Exception as error:
            pipe.send(error)
        else:
            pipe.send(None)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Pipe(int(sys.argv[1])))

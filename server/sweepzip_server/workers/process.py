"""The server's end of one worker process."""

import asyncio
import functools
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from sweepzip_server import logs, metrics
from sweepzip_server.workers.messages import LENGTH, Answer, Mailbox, Notice

# The pool decides how many threads run, so libraries must not start one for each core.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class WorkerLostError(Exception):
    """The process ended, or was ended for taking too long."""


class WorkerProcess:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        mailbox: Mailbox,
    ) -> None:
        self._mailbox = mailbox
        self._process, self._reader, self._writer = process, reader, writer
        self.pid, self.wait = process.pid, process.wait

    @classmethod
    async def spawn(cls) -> Self:
        ours, theirs = socket.socketpair()
        mailbox = Mailbox(os.memfd_create("sweepzip-mailbox"))
        with theirs:
            shared = [theirs.fileno(), mailbox.descriptor]
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __package__, *map(str, shared)),
                pass_fds=shared,
                env=_ENVIRONMENT | dict(os.environ),
                start_new_session=True,  # Ctrl-C is for the server alone.
            )
        return cls(process, *await asyncio.open_unix_connection(sock=ours), mailbox)

    def tell(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(self._mailbox.post(message))

    async def ask(self, message: object, timeout_s: float | None) -> Answer:
        try:
            self.tell(message)
            async with asyncio.timeout(timeout_s):
                while isinstance(answer := await self._receive(), Notice):
                    _log_once(answer.text)
        except (OSError, EOFError) as error:
            self.kill()
            raise WorkerLostError from error
        if answer.gpu_memory:
            free, total = answer.gpu_memory
            metrics.gpu_memory_used.set(total - free)
            metrics.gpu_memory_limit.set(total)
        return answer

    async def _receive(self) -> Answer | Notice:
        (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
        return self._mailbox.take(length, await self._reader.readexactly(Mailbox.on_socket(length)))

    def resident_bytes(self) -> int:
        try:
            pages = Path(f"/proc/{self.pid}/statm").read_text().split()[1]
        except OSError:
            return 0  # It has just ended.
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def kill(self) -> None:
        self._writer.transport.abort()
        with suppress(ProcessLookupError):
            self._process.kill()


@functools.lru_cache
def _log_once(text: str) -> None:
    """Every worker has the same to say."""
    logs.logger(__name__).warning(text)

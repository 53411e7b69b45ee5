import socket

import pytest

from sweepzip import Client, ServiceError
from sweepzip.remote import connection


def test_a_question_that_takes_too_long_is_not_asked_for_ever(monkeypatch):
    monkeypatch.setattr(connection, "_UNARY_TIMEOUT_S", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"127.0.0.1:{silent.getsockname()[1]}") as client,
        pytest.raises(ServiceError, match="did not answer") as caught,
    ):
        client.streams()
    assert not caught.value.retryable

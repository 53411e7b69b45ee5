"""The one mapping from errors to status codes and reject reasons."""

from grpc import StatusCode

from sweepzip.errors import (
    FrameError,
    MissingReferenceError,
    ModelError,
    SweepError,
    SweepzipError,
)
from sweepzip.remote.errors import ServiceError
from sweepzip.v1 import service_pb2 as pb

_MAX_MESSAGE_LENGTH = 600  # A status travels in a trailer, where room is short.
_OVERLOAD_RETRY_S = 1.0


class TooLargeError(SweepzipError):
    """A sweep, a frame or a run of frames is beyond a limit."""


class SequenceError(SweepzipError):
    """A sequence does not rise, or is not its frame's own."""


class CodecFailedError(SweepzipError):
    """The codec broke on a sweep or a frame."""


_REASONS = (
    (TooLargeError, pb.REJECT_REASON_TOO_LARGE),
    (SequenceError, pb.REJECT_REASON_BAD_SEQUENCE),
    (MissingReferenceError, pb.REJECT_REASON_MISSING_REFERENCE),
    (ModelError, pb.REJECT_REASON_UNKNOWN_MODEL),
    (FrameError, pb.REJECT_REASON_BAD_FRAME),
    (SweepError, pb.REJECT_REASON_BAD_SWEEP),
    (SweepzipError, pb.REJECT_REASON_CODEC_FAILED),
)


def rejection(sequence: int, error: SweepzipError) -> pb.Rejected:
    reason = next(reason for kind, reason in _REASONS if isinstance(error, kind))
    return pb.Rejected(sequence=sequence, reason=reason, message=str(error)[:_MAX_MESSAGE_LENGTH])


def overloaded(why: str) -> ServiceError:
    return ServiceError(
        f"the server is full: {why}", StatusCode.RESOURCE_EXHAUSTED, _OVERLOAD_RETRY_S
    )


def token_expired() -> ServiceError:
    """Not UNAUTHENTICATED: a caller with a newer token should call again."""
    return ServiceError("the token expired during the call", StatusCode.UNAVAILABLE)


def failure(error: Exception) -> ServiceError:
    """What a caller is told. The text of an unexpected error stays in the log."""
    message = str(error)[:_MAX_MESSAGE_LENGTH]
    if isinstance(error, ServiceError):
        return ServiceError(message, error.code, error.retry_after_s)
    if isinstance(error, ModelError):
        return ServiceError(message, StatusCode.FAILED_PRECONDITION)
    if isinstance(error, SweepzipError):
        return ServiceError(message, StatusCode.INVALID_ARGUMENT)
    return ServiceError("the server failed; its log has the cause", StatusCode.INTERNAL)


def label(enum_name: str, prefix: str) -> str:
    return enum_name.removeprefix(prefix).lower()

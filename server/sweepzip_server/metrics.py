"""Every Prometheus metric. No label holds a caller's text, so the number of series is fixed."""

import itertools
from collections.abc import Iterable
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from sweepzip.v1 import service_pb2 as pb
from sweepzip_server.status import label

disable_created_metrics()

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="sweepzip")


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, namespace="sweepzip")


def _histogram(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, namespace="sweepzip", buckets=_SECONDS)


calls = _counter("calls_total", "Finished calls.", "method", "code")
live_streams = _gauge("live_streams", "Open Compress, Upload and Decompress calls.")
buffered_bytes = _gauge("buffered_bytes", "Sweeps and frames that were read and are not yet coded.")
sweeps = _counter("sweeps_total", "Sweeps encoded, checked or decoded for a caller.", "method")
points = _counter("points_total", "Points of those sweeps.", "method")
raw_bytes = _counter("raw_bytes_total", "Their size as point records.", "method")
frame_bytes = _counter("frame_bytes_total", "Their size as frames.", "method")
keyframes = _counter("keyframes_total", "Keyframes encoded.", "cause")
rejects = _counter("rejects_total", "Sweeps and frames rejected.", "reason")
reply_seconds = _histogram("reply_seconds", "Time from reading a sweep to its reply.", "method")

workers_configured = _gauge("workers_configured", "Worker processes that should be running.")
workers_ready = _gauge("workers_ready", "Worker processes that are running and warm.")
worker_restarts = _counter(
    "worker_restarts_total", "Worker processes that ended and were replaced."
)
queued_sweeps = _gauge("queued_sweeps", "Sweeps and frames that wait for a worker.")
queue_seconds = _histogram("queue_seconds", "Time that a sweep waited for a worker.", "operation")
codec_seconds = _histogram("codec_seconds", "Time that a worker spent on a sweep.", "operation")
worker_memory = _gauge("worker_memory_bytes", "Resident memory of all workers, history included.")
gpu_memory_used = _gauge("gpu_memory_used_bytes", "Memory in use on the workers' GPU.")
gpu_memory_limit = _gauge("gpu_memory_limit_bytes", "Memory of that GPU, or 0 without one.")
history_bytes = _gauge("history_bytes", "History held by all workers.")
histories_dropped = _counter("histories_dropped_total", "Histories lost by open calls.", "cause")

archive_segments = _counter("archive_segments_total", "Segments stored.")
archive_bytes = _counter("archive_bytes_total", "Size of the segments stored.")
archive_pending = _gauge("archive_pending_segments", "Closed segments that are not yet stored.")
archive_seconds = _histogram("archive_seconds", "Time of a storage operation.", "operation")
archive_errors = _counter("archive_errors_total", "Storage operations that failed.", "operation")
archive_removed = _counter("archive_removed_segments_total", "Segments removed.", "cause")

live_reads = _gauge("live_reads", "Open Retrieve, ListStreams and Delete calls.")
retrieved = _counter("retrieved_total", "Sweeps, previews and frames retrieved.", "form")
retrieved_bytes = _counter("retrieved_bytes_total", "Their size.", "form")
retrieve_gaps = _counter("retrieve_gaps_total", "Gaps reported to readers.", "cause")
retrieve_first_seconds = _histogram(
    "retrieve_first_seconds", "Time from a Retrieve call to its first item.", "form"
)

gateway_spool_bytes = _gauge("gateway_spool_bytes", "Size of the gateway's spool.")
gateway_spool_limit = _gauge("gateway_spool_limit_bytes", "The most that the spool may hold.")
gateway_pending = _gauge("gateway_pending_sweeps", "Spooled sweeps that are not durable upstream.")
gateway_forwarded = _counter("gateway_forwarded_sweeps_total", "Sweeps that upstream has taken.")
gateway_failures = _counter("gateway_upstream_failures_total", "Failed upstream calls.", "code")


def _start_at_zero(metric: Counter | Histogram, *values: Iterable[str]) -> None:
    """Prometheus sees no increase in a series that first appears as 1, so no alert would fire."""
    for labels in itertools.product(*values):
        metric.labels(*labels)


def _labels_of(enum: Any, prefix: str) -> list[str]:
    return [label(name, prefix) for name, number in enum.items() if number]


_METHODS = pb.DESCRIPTOR.services_by_name["SweepService"].methods_by_name
_start_at_zero(calls, _METHODS, ("OK", "INTERNAL", "RESOURCE_EXHAUSTED"))
_start_at_zero(rejects, _labels_of(pb.RejectReason, "REJECT_REASON_"))
_start_at_zero(retrieve_gaps, _labels_of(pb.GapCause, "GAP_CAUSE_"))
_start_at_zero(histories_dropped, ("evicted", "expired", "moved", "worker_lost"))
_start_at_zero(archive_errors, ("put", "get", "list", "delete"))
_start_at_zero(queue_seconds, ("encode",))  # The autoscaler needs a figure from idle pods too.


def count_sweep(method: str, point_count: int, raw_size: int, frame_size: int) -> None:
    sweeps.labels(method).inc()
    points.labels(method).inc(point_count)
    raw_bytes.labels(method).inc(raw_size)
    frame_bytes.labels(method).inc(frame_size)

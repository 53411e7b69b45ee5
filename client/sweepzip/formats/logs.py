"""Logs of any format as items: the PointCloud2 messages become clouds, and the rest is carried."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sweepzip.errors import FileError
from sweepzip.formats.items import Cloud, Coded, CutFileError, Item, Message, Part, Record, Topic
from sweepzip.formats.registry import module_of, naming
from sweepzip.formats.zstd_log import compressed, expanded
from sweepzip.framefile import FRAME_TYPE

T = TypeVar("T")

log = logging.getLogger(__name__)


def holds_clouds(topic: Topic) -> bool:
    is_cloud = topic.type.replace("/msg/", "/") == "sensor_msgs/PointCloud2"
    return is_cloud and topic.encoding in ("cdr", "ros1")


def survey(path: Path, format: str) -> Counter[Topic]:
    """The number of messages on each topic: from the index, or by reading a file without one."""
    with naming(path), expanded(path, format) as plain:
        counts: Counter[Topic] | None = module_of(format).survey(plain)
        if counts is None:
            counts = Counter()
            with suppress(CutFileError):
                for record in module_of(format).records(plain):
                    if isinstance(record, Message):
                        counts[record.topic] += 1
        if any(topic.type == FRAME_TYPE for topic in counts):
            raise FileError("it is already compressed; open it with `sweepzip decompress`")
    return counts


def salvage(path: Path, records: Iterable[T]) -> Iterator[T]:
    """Pass the records on, and end with a warning where the file is cut."""
    messages = 0
    try:
        for record in records:
            messages += isinstance(record, Message | Coded)
            yield record
    except CutFileError:
        log.warning("%s is cut short; recovered its %d whole messages", path, messages)


def items(path: Path, name: str, format: str, streams: Collection[str]) -> Iterator[Item]:
    from sweepzip.formats.cloud_message import unpack

    module = module_of(format)
    with naming(path), expanded(path, format) as plain:
        yield Part(name, format, module.describe(plain))
        for record in salvage(path, module.records(plain)):
            cloud = None
            if isinstance(record, Message):
                topic = record.topic
                if topic.name in streams and holds_clouds(topic):
                    with naming(f"{topic.name!r} at {record.log_time_ns} ns"):
                        cloud = unpack(record)
            yield cloud or record


def save(path: Path, part: Part, content: Iterable[Record | Cloud]) -> None:
    from sweepzip.formats.cloud_message import pack

    records = (pack(item) if isinstance(item, Cloud) else item for item in content)
    with compressed(path, part.format) as plain:
        module_of(part.format).save(plain, part.facts, records)

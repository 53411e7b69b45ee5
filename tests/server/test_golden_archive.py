"""An archive that the first release wrote is still found and read."""

from fleet import T0
from golden import recorded
from golden.recorded import describe

STREAM = "golden-car", "top"


def test_the_golden_archive_is_retrieved_to_the_recorded_bits(stored):
    objects = recorded.ARCHIVE / "objects"
    for file in filter(lambda path: path.is_file(), objects.rglob("*")):
        stored.store.put(file.relative_to(objects).as_posix(), file.read_bytes())
    expected = recorded.expected(recorded.ARCHIVE)
    with stored.client() as client:
        assert list(map(describe, client.retrieve(*STREAM))) == expected
        assert list(map(describe, client.retrieve(*STREAM, start=T0))) == expected[2:]
        assert [stream.sweeps for stream in client.streams(*STREAM)] == [len(expected)]

"""What `sweepzip decompress` makes of the golden files."""

from golden.recorded import digest
from recordings import messages, run, tree


def restored_drive(packed, output):
    run("decompress", packed, output)
    return {str(name): digest(data) for name, data in sorted(tree(output).items())}


def restored_log(packed, output):
    """By its messages, since the bytes of a log depend on the libraries that write it."""
    run("decompress", packed, output)
    return [
        f"{topic} {kind} {time} {digest(data)}" for topic, kind, *_, time, data in messages(output)
    ]

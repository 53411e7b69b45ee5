"""Text from files and servers, made safe to show."""


def printable(text: str) -> str:
    """With control characters spelled out, so that they cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

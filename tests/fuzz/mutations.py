"""Damage to bytes and to protobuf messages. Each function takes a numpy random generator."""

import math

from google.protobuf.descriptor import FieldDescriptor

_POWERS = (7, 8, 10, 12, 15, 16, 20, 21, 24, 28, 31, 32, 37, 40, 50, 52, 62)
INTEGERS = (
    *range(-2, 10),
    *(sign * (1 << power) + by for power in _POWERS for sign in (1, -1) for by in (-1, 0, 1)),
    *(2**63 - 1, -(2**63)) * 8,
)
FLOATS = (
    *(0.0, -0.0, 1.0, -1.0, 0.005, 1e-9, 1e3, 1e9, 1e19, 1e39, 9e149, -9e149, 1e308),
    *(1e-20, 1e-46, 2e-60, 9e59, 1e-300, 5e-324, math.inf, -math.inf, math.nan),
)
NAMES = ("", "x", "y", "z", "intensity", "pair[0]", "rgb.0", "f0", "\0", "é\n", "n" * 1025)
_RANGES = {
    FieldDescriptor.CPPTYPE_UINT32: (0, 1 << 32),
    FieldDescriptor.CPPTYPE_UINT64: (0, 1 << 64),
    FieldDescriptor.CPPTYPE_INT64: (-(1 << 63), 1 << 64),
}
"""The lowest value of a type, and the number of its values."""


def pick(rng, options):
    return options[rng.integers(len(options))]


def integer_like(rng, old):
    near = (
        old + 1,
        old - 1,
        2 * old,
        old // 2,
        -old,
        int(rng.integers(2 * min(abs(old), 999) + 2)),
    )
    return (pick(rng, pick(rng, (near, INTEGERS))) + 2**63) % 2**64 - 2**63


def damaged_bytes(rng, data):
    """Parameters come first, so damage leans towards the start."""
    at = int(len(data) * rng.random() ** pick(rng, (1, 3)))
    length = pick(rng, (1, 1, 1, 2, 4, 8, 64, len(data)))
    old = data[at : at + length]
    new = pick(
        rng,
        (
            bytes(byte ^ 1 << int(rng.integers(8)) for byte in old[:1]) + old[1:],
            rng.bytes(len(old)),
            bytes([pick(rng, (0, 0x7F, 0x80, 0xFF))]) * len(old),
            b"",
            old + old,
            rng.bytes(length) + old,
        ),
    )
    return data[:at] + new + data[at + length :]


def damage_message(rng, message):
    """Change one field in place, at any depth."""
    field = pick(rng, message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if rng.random() < 0.05:
        message.ClearField(field.name)
    elif hasattr(value, "append"):
        _damage_list(rng, field, value)
    elif field.message_type:
        damage_message(rng, value)
    else:
        setattr(message, field.name, _changed(rng, field, value))


def _damage_list(rng, field, entries):
    at, roll = int(rng.integers(len(entries) or 1)), rng.random()
    if not entries and field.message_type:
        entries.add()
    elif not entries:
        blank = b"" if field.type == field.TYPE_BYTES else 1
        entries.extend([_changed(rng, field, blank)] * pick(rng, (1, 2, 5, 16)))
    elif roll < 0.1:
        del entries[at]
    elif roll < 0.2:
        entries.append(entries[at])
    elif roll < 0.25:
        entries.reverse()
    elif field.message_type:
        damage_message(rng, entries[at])
    else:
        entries[at] = _changed(rng, field, entries[at])


def _changed(rng, field, old):
    if field.cpp_type in _RANGES:
        low, span = _RANGES[field.cpp_type]
        return (integer_like(rng, old) - low) % span + low
    if field.type == field.TYPE_BYTES:
        return damaged_bytes(rng, old)
    options = {
        field.TYPE_BOOL: (not old,),
        field.TYPE_DOUBLE: FLOATS,
        field.TYPE_ENUM: range(-1, 14),
        field.TYPE_STRING: NAMES,
    }
    return pick(rng, options[field.type])

"""Events as they go over the wire."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

PERSONAL_FIELDS = ("user_id", "session_id", "properties", "inputs", "inputs_ref")
LARGEST_EXACT_INTEGER = 2**53 - 1


def new_id(now_ms: int) -> str:
    """A UUID of version 7, which the standard library has only from Python 3.14."""
    random_a, random_b = divmod(int.from_bytes(os.urandom(10), "big") >> 6, 1 << 62)
    return str(uuid.UUID(int=now_ms << 80 | 7 << 76 | random_a << 64 | 2 << 62 | random_b))


def to_milliseconds(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment} has no time zone")
    return math.floor(round(moment.timestamp() * 1000, 3))


def plain(value: Any) -> Any:
    """A value that JSON can hold. As in JavaScript, NaN and infinity become null."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if abs(value) <= LARGEST_EXACT_INTEGER else str(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(element) for element in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    # NumPy's and PyTorch's arrays and scalars.
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def without_person(event: dict[str, Any]) -> dict[str, Any]:
    """The collector would not store what is personal without consent, so it is not sent."""
    kept = {name: value for name, value in event.items() if name not in PERSONAL_FIELDS}
    for candidate in kept.get("candidates", []):
        candidate.pop("inputs", None)
    if "values" in kept:
        kept["values"] = {}
    if kept.get("entity") in ("user", "session"):
        kept["key"] = "-"
    return kept


def encode(fields: Mapping[str, Any]) -> bytes:
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(given["time"], datetime):
        given["time"] = to_milliseconds(given["time"])
    event = plain(given)
    return json.dumps(without_person(event) if event.get("consent") is False else event, separators=(",", ":")).encode()

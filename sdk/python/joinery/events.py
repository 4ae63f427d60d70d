"""Events as they go over the wire."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from .values import numpy_type, plain, plain_id, unwrapped

PERSONAL_FIELDS = ("user_id", "session_id", "properties", "inputs", "inputs_ref")
ID_FIELDS = ("id", "user_id", "session_id", "item_id", "request_id", "impression_id", "model_version", "key")
FLAG_FIELDS = ("consent", "shadow")


def new_id(now_ms: int) -> str:
    """A UUID of version 7, which the standard library has only from Python 3.14."""
    random_a, random_b = divmod(int.from_bytes(os.urandom(10), "big") >> 6, 1 << 62)
    return str(uuid.UUID(int=now_ms << 80 | 7 << 76 | random_a << 64 | 2 << 62 | random_b))


def to_milliseconds(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment} has no time zone")
    return math.floor(round(moment.timestamp() * 1000, 3))


def plain_field(name: str, value: Any) -> Any:
    if name in ID_FIELDS:
        return plain_id(name, value)
    if name in ("candidates", "entities"):
        records = unwrapped(value) if hasattr(value, "tolist") else value
        if isinstance(records, list | tuple):
            return [plain_fields(record) if isinstance(record, Mapping) else plain(record) for record in records]
    sent = plain(value)
    if name in FLAG_FIELDS and sent in (0, 1):
        return bool(sent)
    if name == "time" and sent is not None:
        if isinstance(value, datetime):
            return to_milliseconds(value)
        # A datetime64 has no zone. It counts from the epoch, which is how pandas gives a time of any zone.
        if numpy_type(value).startswith("datetime64"):
            return int(value.astype("datetime64[ms]").astype("int64"))
    return sent


def plain_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Converts the fields of an event, a candidate, a feature read or one of its entities to JSON values."""
    return {name: plain_field(name, value) for name, value in fields.items()}


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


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
    """`fields` must have been through `plain_fields`."""
    event = present(fields)
    return json.dumps(without_person(event) if event.get("consent") is False else event, separators=(",", ":")).encode()

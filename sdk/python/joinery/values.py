"""Converts Python values to JSON values. Those of pandas and NumPy are duck-typed, so neither is imported."""

import math
import uuid
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

LARGEST_EXACT_INTEGER = 2**53 - 1
LARGEST_EXACT_BY_FLOAT_BYTES = {2: 2**11 - 1, 4: 2**24 - 1}


def numpy_type(value: Any) -> str:
    """Such as `datetime64[ns]`, for a scalar or an array of NumPy's. Otherwise it is empty."""
    return str(getattr(value, "dtype", "")) if type(value).__module__.startswith("numpy") else ""


def plain(value: Any) -> Any:
    """A value that JSON can hold. As in JavaScript, NaN and infinity become null, and so do pandas' NA and NaT."""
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
    # Before dates, since NaT is one.
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    # NumPy's, pandas' and PyTorch's arrays and scalars.
    if hasattr(value, "tolist"):
        return plain(unwrapped(value))
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def unwrapped(array: Any) -> Any:
    """An array as a list, or a scalar as Python's own."""
    dtype = numpy_type(array)
    # Python's times stop at microseconds, and NumPy would give a finer one as a bare number.
    content = (array.astype(dtype.replace("[ns]", "[us]")) if dtype.endswith("[ns]") else array).tolist()
    # `tolist` returns a long double unchanged.
    return float(content) if isinstance(content, Real) and numpy_type(content) else content


def plain_id(name: str, value: Any) -> Any:
    """pandas makes floats of integer ids when one is missing. Large ones get rounded, which merges different ids."""
    number = plain(value)
    if not isinstance(number, float) or not number.is_integer():
        return number
    if isinstance(value, Decimal):
        return str(int(value))
    if abs(number) > LARGEST_EXACT_BY_FLOAT_BYTES.get(getattr(value, "itemsize", 8), LARGEST_EXACT_INTEGER):
        raise ValueError(f"{name} has lost its digits by being a float: keep the column as text or as integers")
    return str(int(number))

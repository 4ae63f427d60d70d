"""The optional fields of events, for type checkers."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

Id = str | int | UUID
Object = Mapping[str, Any]


class Context(TypedDict, total=False):
    app_version: str
    platform: str
    surface: str
    locale: str
    region: str


class Common(TypedDict, total=False):
    id: Id
    time: datetime | str | int
    """A datetime with a zone, RFC 3339, or epoch milliseconds."""
    schema_version: int
    user_id: Id | None
    session_id: Id | None
    consent: bool | None
    context: Context | None
    properties: Object | None


class ModelFields(Common, total=False):
    experiments: Object | None
    inputs: Object | None
    inputs_ref: str | None


class ImpressionFields(ModelFields, total=False):
    request_id: Id | None
    model_version: Id | None
    score: float | None
    propensity: float | None
    visible_fraction: float | None
    visible_ms: float | None


class PredictionFields(ModelFields, total=False):
    shadow: bool | None


class OutcomeFields(Common, total=False):
    impression_id: Id | None
    item_id: Id | None
    value: float | None


class Item(TypedDict):
    item_id: Id


class Candidate(Item, total=False):
    score: float | None
    propensity: float | None
    inputs: Object | None

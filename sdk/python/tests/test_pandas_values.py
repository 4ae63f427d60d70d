"""What a row of a pandas frame, or a NumPy array, really holds."""

import subprocess
import sys
from decimal import Decimal
from time import monotonic

import numpy
import pandas
import pytest
from test_logging import VECTORS, recording

MISSING = [pandas.NA, pandas.NaT, float("nan"), numpy.float32("nan"), numpy.ma.masked]
MISSING += [numpy.datetime64("NaT", "ns"), numpy.timedelta64("NaT", "ns")]
LOST = [float(2**53), -1.477429e18, numpy.float64(2**60), numpy.float32(2**24 + 1), numpy.float16(2049)]
MOMENT = 1_772_359_200_123


def sent_by(kind, options=None, **fields):
    """The id that the call returned, and its event."""
    client, sent, problems = recording(**options or {})
    event_id = getattr(client, kind)(**fields)
    assert client.close().ok, problems
    return event_id, sent[0]["events"][0]


@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_a_missing_value_is_none(missing):
    optional = ["id", "time", "user_id", "session_id", "request_id", "model_version", "score", "consent", "context"]
    fields = dict.fromkeys([*optional, "properties", "inputs"], missing)
    options = {"consent": False, "context": {"platform": "web"}}
    event_id, event = sent_by("impression", options, item_id="a", position=0, **fields)
    assert len(event_id) == 36
    assert event == {
        "type": "impression",
        "id": event_id,
        "time": VECTORS["now"],
        "item_id": "a",
        "position": 0,
        **options,
    }

    nested = {"context": {"region": missing}, "properties": {"a": [missing]}, "inputs": {"b": {"c": missing}}}
    request = {"request_id": "r", "model_version": "m", "candidates": [{"item_id": "a", "score": missing}]}
    _, event = sent_by("prediction", {"consent": missing, "context": missing}, **request, **nested)
    assert [event[name] for name in nested] == [{"region": None}, {"a": [None]}, {"b": {"c": None}}]
    assert event["candidates"] == [{"item_id": "a", "score": None}] and "consent" not in event


@pytest.mark.parametrize("given", [42.0, numpy.float64(42), numpy.float32(42), numpy.longdouble(42), Decimal("42.0")])
def test_an_id_that_became_a_float_is_its_digits(given):
    ids = dict.fromkeys(["id", "user_id", "session_id", "item_id", "impression_id"], given)
    event_id, event = sent_by("outcome", action="click", **ids)
    assert {event_id, *(event[name] for name in ids)} == {"42"}
    _, event = sent_by("prediction", request_id=given, model_version=given, candidates=[{"item_id": given}])
    assert (event["request_id"], event["model_version"], event["candidates"]) == ("42", "42", [{"item_id": "42"}])
    assert sent_by("attribute", entity="item", key=given, values={})[1]["key"] == "42"


def test_a_long_id_that_has_its_digits_keeps_them():
    ids = {"item_id": float(2**53 - 1), "user_id": numpy.uint64(2**64 - 1), "session_id": Decimal(2**70 + 1)}
    _, event = sent_by("outcome", action="click", **ids)
    assert [event[name] for name in ids] == [str(2**53 - 1), str(2**64 - 1), str(2**70 + 1)]


@pytest.mark.parametrize("lost", LOST, ids=repr)
def test_an_id_that_has_lost_digits_is_not_sent(lost):
    client, sent, problems = recording()
    client.outcome(action="click", user_id=lost)
    client.outcome(action="click", id=lost)
    client.prediction(request_id="r", model_version="m", candidates=[{"item_id": lost}])
    assert (client.close().dropped, sent) == (3, [])
    for problem, name in zip(problems, ["user_id", "id", "item_id"], strict=True):
        assert f": {name} " in problem.message and "lost its digits" in problem.message


@pytest.mark.parametrize("refusal", [numpy.False_, numpy.int64(0), 0.0], ids=repr)
def test_a_refusal_keeps_the_person_at_home_whatever_its_type(refusal):
    for options, fields in [({"consent": refusal}, {}), ({"consent": True}, {"consent": refusal})]:
        _, event = sent_by("outcome", options, action="click", user_id="ana", **fields)
        assert event["consent"] is False and "user_id" not in event


@pytest.mark.parametrize(
    "time",
    [
        pandas.Timestamp("2026-03-01T11:00:00.123456789+01:00"),
        numpy.datetime64("2026-03-01T10:00:00.123999999"),
        numpy.datetime64("2026-03-01T10:00:00.123"),
        numpy.int64(MOMENT),
        numpy.float64(MOMENT),
    ],
    ids=repr,
)
def test_times(time):
    assert sent_by("outcome", action="click", time=time)[1]["time"] == MOMENT


def test_arrays_are_lists():
    inputs = {
        "matrix": numpy.array([[1, 2], [3, 4]]),
        "counts": pandas.array([1, None], "Int64"),
        "seen": numpy.array(["2026-03-01T10:00", "NaT"], "datetime64[ns]"),
        "flags": pandas.Series([True, None], dtype="boolean"),
    }
    candidates = numpy.array([{"item_id": 7.0, "score": numpy.float32(0.5), "inputs": inputs}])
    _, event = sent_by("prediction", request_id="r", model_version="m", candidates=candidates, shadow=numpy.True_)
    lists = {
        "matrix": [[1, 2], [3, 4]],
        "counts": [1, None],
        "seen": ["2026-03-01T10:00:00", None],
        "flags": [True, None],
    }
    assert (event["shadow"], event["candidates"]) == (True, [{"item_id": "7", "score": 0.5, "inputs": lists}])


def test_a_duration_is_not_taken_for_a_number():
    client, _, problems = recording()
    client.impression(item_id="a", position=0, visible_ms=numpy.timedelta64(10**9, "ns"))
    assert client.close().dropped == 1 and "timedelta" in problems[0].message


@pytest.mark.parametrize("nullable", [False, True])
def test_the_rows_of_a_frame_are_stored(joinery, nullable):
    columns = {"id": [1, 2], "item_id": [7, 8], "position": [0, 1], "session_id": [42, None], "score": [0.5, None]}
    frame = pandas.DataFrame(columns)
    client = joinery.client(consent=True)
    ids = [client.impression(**row) for _, row in (frame.convert_dtypes() if nullable else frame).iterrows()]
    assert client.close().ok
    stored = [joinery.call(f"trace?impression_id={each}")["impression"] for each in ids]
    assert [[event.get(name) for name in columns] for event in stored] == [
        ["1", "7", 0, "42", 0.5],
        ["2", "8", 1, None, None],
    ]


def test_the_entities_of_a_read_are_treated_alike(joinery):
    client = joinery.client()
    client.attribute(entity="item", key="42", values={"price": 9.5})
    assert client.close().ok
    entities = [{"item_id": numpy.float32(42), "user_id": pandas.NA, "context": pandas.NA}, {"item_id": pandas.NaT}]
    deadline, values = monotonic() + 30, [None]
    while values[0] is None and monotonic() < deadline:
        answer = client.read_features(numpy.array(["price"]), numpy.array(entities), request_id=pandas.NA, timeout=10)
        values = [row["price"]["value"] for row in answer["rows"]]
    assert values == [9.5, None]
    with pytest.raises(ValueError, match="item_id .* lost its digits"):
        client.read_features(["price"], [{"item_id": numpy.float32(2**24)}])


def test_the_client_loads_neither_pandas_nor_numpy():
    script = "import joinery, sys; assert not {'pandas', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

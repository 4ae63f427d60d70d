import time

import pytest
from joinery import JoineryError


def test_a_logged_attribute_is_read_back_with_its_age_and_status(joinery):
    client = joinery.client()
    client.attribute(entity="item", key=2**53 + 1, values={"price": 9.5})
    assert client.close().ok
    deadline, rows = time.monotonic() + 30, [{"price": {"value": None}}]
    while rows[0]["price"]["value"] is None and time.monotonic() < deadline:
        rows = client.read_features(["price"], [{"item_id": 2**53 + 1}, {"item_id": "new"}], timeout=10)["rows"]
    assert [(row["price"]["value"], row["price"]["status"]) for row in rows] == [(9.5, "fresh"), (None, "missing")]
    assert 0 <= rows[0]["price"]["age_ms"] < 30_000
    with pytest.raises(JoineryError, match="no feature or group"):
        client.read_features(["cost"], [], timeout=10)

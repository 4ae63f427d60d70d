import copy
import os
from datetime import datetime, timedelta, timezone

import pytest
from joinery import JoineryError
from joinery.dataset import find_fault

CUT = datetime(2026, 3, 2, tzinfo=timezone.utc)
SESSION_MAX = timedelta(hours=12)
MILLISECOND = timedelta(milliseconds=1)
SHOWN = {
    "early": CUT - SESSION_MAX - MILLISECOND,
    "its window ends at the cut": CUT - SESSION_MAX,
    "just before": CUT - MILLISECOND,
    "at the cut": CUT,
}


@pytest.fixture
def client(joinery, tmp_path):
    client = joinery.client(cache=tmp_path / "cache")
    for name, time in SHOWN.items():
        client.impression(id=name, item_id="007", position=0, time=time)
    client.outcome(action="click", impression_id="early", time=SHOWN["early"])
    assert client.close().ok
    joinery.call("datasets/feed@1/revisions", "POST")
    return client


def test_a_revision_is_read_by_all_three_and_a_split_keeps_windows_from_crossing(client):
    dataset = client.dataset("feed", version=1, revision=1)
    assert dataset.to_arrow()["impression_id"].to_pylist() == list(SHOWN)
    assert dataset.to_pandas().clicked.tolist() == dataset.to_polars()["clicked"].to_list() == [1, 0, 0, 0]
    assert dataset.to_polars(["item_id"]).row(0) == ("007",)
    for at in (CUT, "2026-03-02", "2026-03-02T01:00:00+01:00"):
        parts = [part.to_pandas(["impression_id"]).impression_id.tolist() for part in dataset.split(at)]
        assert parts == [["early"], ["at the cut"]]
    with pytest.raises(ValueError, match="no time zone"):
        dataset.split("2026-03-02T00:00:00")


def test_a_download_is_cached_and_a_damaged_copy_is_replaced(joinery, client, capsys):
    path = client.dataset("feed", 1, progress=True).path
    assert "100%" in capsys.readouterr().err
    first, whole = path.stat(), path.read_bytes()
    assert client.dataset("feed", 1).path.stat().st_ino == first.st_ino

    path.write_bytes(whole.replace(b"007", b"008", 1))
    assert client.dataset("feed", 1).path.read_bytes() == whole
    joinery.call("datasets/feed@1/revisions", "POST")
    assert client.dataset("feed", 1).manifest["revision"] == 2
    assert client.dataset("feed", 1, 1).path == path


def test_a_download_that_was_killed_long_ago_is_removed_and_one_in_progress_stays(client, tmp_path):
    killed, running = (tmp_path / "cache" / f"joinery-partial-{name}" for name in ("killed", "running"))
    for folder in (killed, running):
        folder.mkdir(parents=True)
        (folder / "feed.parquet").touch()
        os.utime(folder, (0, 0))
    os.utime(killed / "feed.parquet", (0, 0))
    client.dataset("feed", 1)
    assert (killed.exists(), running.exists()) == (False, True)


def test_a_file_that_is_not_what_the_manifest_says_is_found_out(client):
    dataset = client.dataset("feed", 1)
    for change in ({"rows": 5}, {"positives": {"clicked": 2, "watched": 0}}, {"columns": []}):
        assert find_fault(dataset.path, {**copy.deepcopy(dataset.manifest), **change})


def test_refusals_say_why(joinery, client):
    with pytest.raises(JoineryError, match="has no revision 3") as refusal:
        client.dataset("feed", version=1, revision=3)
    assert refusal.value.status == 404
    with pytest.raises(JoineryError, match="key is not known"):
        joinery.client("wrong").dataset("feed", 1)

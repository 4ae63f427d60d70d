import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import get_type_hints

import numpy
import pytest
from conftest import KEY, ROOT
from joinery import Answer, Client, fields

VECTORS = json.loads((ROOT / "sdk" / "vectors.json").read_text())


def receipt(body):
    return Answer(200, json.dumps({"accepted": len(json.loads(body)["events"]), "rejected": []}).encode())


def recording(answer=receipt, **options):
    """A client that sends only when it is flushed, with the batches that it sent and the problems that it told."""
    sent, problems = [], []

    def transport(body):
        sent.append(json.loads(body))
        return answer(body)

    settings = {"linger": 1000, "clock": lambda: VECTORS["now"] / 1000, "on_problem": problems.append, **options}
    return Client("http://127.0.0.1", KEY, transport=transport, **settings), sent, problems


@pytest.mark.parametrize("vector", VECTORS["events"], ids=lambda vector: vector["name"])
def test_the_wire_format(vector):
    client, sent, _ = recording(**vector["logger"])
    assert getattr(client, vector["log"])(**vector["fields"]) == vector["wire"]["id"]
    assert client.close().ok
    assert sent == [{"sent_at": VECTORS["now"], "events": [vector["wire"]]}]


@pytest.mark.parametrize("vector", VECTORS["answers"], ids=lambda vector: f"{vector['status']} {vector['do']}")
def test_what_each_answer_leads_to(vector):
    client, sent, _ = recording(lambda _: Answer(vector["status"], vector["body"].encode()))
    for _ in range(2):
        client.outcome(action="click")
    report = client.close(0.2 if vector["do"] == "retry" else 10)
    sizes = [len(batch["events"]) for batch in sent]
    assert (sizes, report.delivered, report.rejected, report.dropped, len(report.undelivered)) == {
        "forget": ([2], vector.get("delivered"), vector.get("rejected"), 0, 0),
        "split": ([2, 1, 1], 0, 0, 2, 0),
        "retry": ([2], 0, 0, 0, 2),
    }[vector["do"]]


@pytest.mark.parametrize("kind", ["impression", "prediction", "outcome", "attribute"])
def test_the_types_have_the_fields_of_the_schemas(kind):
    schema = json.loads((ROOT / "schemas" / "events" / f"{kind}.v1.json").read_text())
    typed = get_type_hints(getattr(fields, f"{kind.title()}Fields", fields.Common))
    assert {*typed, *schema["required"]} == set(schema["properties"]) - {"sent_at", "clock_offset_ms"}


def test_a_retry_an_hour_later_has_the_same_id_and_time_and_a_new_sent_at():
    now, failed = [1_800_000_000], threading.Event()

    def answer(body):
        if failed.is_set():
            return receipt(body)
        now[0] += 3600
        failed.set()
        raise ConnectionError

    client, sent, _ = recording(answer, clock=lambda: now[0], linger=0)
    event_id = client.outcome(action="click")
    failed.wait()
    assert client.close().ok
    assert sent[0]["events"] == sent[1]["events"]
    assert sent[1]["sent_at"] - sent[0]["sent_at"] == 3_600_000
    assert uuid.UUID(event_id).version == 7 and uuid.UUID(event_id).int >> 80 == sent[0]["events"][0]["time"]


def test_not_even_a_flush_sends_before_retry_after():
    client, sent, _ = recording(lambda _: Answer(429, retry_after="60"))
    client.outcome(action="click")
    assert not client.flush(0.1).ok and not client.close(0.1).ok
    assert len(sent) == 1


def test_a_step_of_the_wall_clock_does_not_end_a_pause():
    now = [1_800_000_000]
    client, sent, _ = recording(lambda _: Answer(429, retry_after="60"), clock=lambda: now[0])
    client.outcome(action="click")
    client.flush(0.1)
    now[0] += 86_400
    assert not client.close(0.1).ok and len(sent) == 1


def test_an_event_past_a_limit_or_with_a_placeholder_id_costs_no_other(joinery):
    client = joinery.client(on_problem=lambda _: None)
    client.outcome(action="buy", value=1e308)
    client.outcome(action="buy", properties={"x" * 1000: 1})
    client.outcome(action="buy", id=str(None))
    client.outcome(action="buy", user_id=str(None), session_id=float("nan"))
    report = client.close()
    assert (report.delivered, report.rejected, report.dropped, report.undelivered) == (1, 3, 0, [])


def test_close_waits_for_a_slow_collector_or_says_what_it_did_not_deliver():
    answering = threading.Event()
    client, _, problems = recording(lambda body: answering.wait() and receipt(body))
    event_id = client.outcome(action="click")
    assert [event["id"] for event in client.close(0.05).undelivered] == [event_id]
    client.outcome(action="late")
    assert [problem.kind for problem in problems] == ["undelivered", "dropped"]

    client, _, _ = recording(lambda body: answering.wait() and receipt(body))
    client.outcome(action="click")
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(client.close)
        assert not closing.done()
        answering.set()
        assert closing.result().delivered == 1


def test_a_full_queue_gives_up_impressions_before_outcomes_and_says_so():
    client, sent, problems = recording(queue_events=2)
    client.outcome(id="click", action="click")
    for name in ("first", "second"):
        client.impression(id=name, item_id=1, position=0)
    assert client.close().dropped == 1
    assert [event["id"] for event in sent[0]["events"]] == ["click", "second"]
    assert [(problem.kind, problem.events[0]["id"]) for problem in problems] == [("dropped", "first")]


def test_values_of_a_model_server_arrive_and_faults_are_reported(joinery):
    problems = []
    client = joinery.client(on_problem=problems.append)
    moment = datetime(2026, 3, 1, 11, 0, 0, 123_999, timezone(timedelta(hours=1)))
    inputs = {"vector": numpy.array([0.5, numpy.nan], numpy.float32), "count": numpy.int64(3)}
    client.impression(id="a", item_id=2**53 + 1, position=numpy.int32(0), time=moment, inputs=inputs)
    client.impression(item_id=1, position=-1)
    client.impression(item_id=1, position=0, time=datetime(2026, 3, 1))
    client.impression(item_id=1, position=0, inputs={"lock": threading.Lock()})
    report = client.close()

    assert (report.ok, report.delivered, report.rejected, report.dropped) == (False, 1, 1, 2)
    for problem, words in zip(problems, ["has no time zone", "cannot hold a lock", "position must be 0"], strict=True):
        assert words in problem.message
    stored = joinery.call("trace?impression_id=a")["impression"]
    assert (stored["item_id"], stored["event_time"]) == ("9007199254740993", "2026-03-01T10:00:00.123Z")
    assert stored["inputs"] == {"vector": [0.5, None], "count": 3}


def test_threads_and_forked_workers_share_one_client_and_each_event_is_sent_once(joinery):
    client = joinery.client(linger=1000)

    def log_some(_=None):
        for position in range(330):
            client.impression(item_id=os.getpid(), position=position)

    log_some()
    with ThreadPoolExecutor(4) as pool:
        logging = pool.map(log_some, range(4))
        # They fork while the parent has events waiting and its locks may be held, and end without a flush.
        workers = [multiprocessing.get_context("fork").Process(target=log_some) for _ in range(3)]
        for worker in workers:
            worker.start()
        list(logging)
    deadline = time.monotonic() + 30
    for worker in workers:
        worker.join(deadline - time.monotonic())
        assert worker.exitcode == 0
    assert client.close().delivered == 5 * 330
    totals = joinery.totals()
    assert (totals["impressions"], totals["duplicates"]) == (8 * 330, 0)


def test_a_script_that_just_ends_delivers_without_loading_pyarrow(joinery):
    script = "import joinery, sys; joinery.Client().outcome(action='click'); assert 'pyarrow' not in sys.modules"
    env = {**os.environ, "JOINERY_URL": joinery.url, "JOINERY_KEY": KEY}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
    assert joinery.totals()["outcomes"] == 1

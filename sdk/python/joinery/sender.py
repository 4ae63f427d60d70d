"""One process's queue of events, and the thread that delivers them."""

import json
import random
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from multiprocessing.util import Finalize
from typing import Any, Literal

from .http import Answer

BATCH_EVENTS = 500
BATCH_BYTES = 1_000_000
MAX_BACKOFF_SECONDS = 60
MAX_PAUSE_SECONDS = 3600

Kind = Literal["rejected", "dropped", "undelivered", "retrying"]
Batch = dict[int, bytes]


@dataclass(frozen=True)
class Problem:
    """With `retrying` the events are kept. With the other kinds they are lost."""

    kind: Kind
    message: str
    events: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """The counts cover this whole process. `undelivered` lists the unsent events logged before the call."""

    delivered: int
    rejected: int
    dropped: int
    undelivered: list[dict[str, Any]]

    @property
    def ok(self) -> bool:
        return not (self.rejected or self.dropped or self.undelivered)


@dataclass(frozen=True)
class Settings:
    transport: Callable[[bytes], Answer]
    on_problem: Callable[[Problem], object]
    now_ms: Callable[[], int]
    linger: float
    queue_events: int
    queue_bytes: int


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changed = threading.Condition()
        # A lost impression costs an example, and a lost outcome makes a wrong one. So outcomes are sent first and
        # dropped last.
        self._outcomes: OrderedDict[int, bytes] = OrderedDict()
        self._others: OrderedDict[int, bytes] = OrderedDict()
        self._numbers = count()
        self._bytes = 0
        self._sending: Batch = {}
        self._counts: Counter[str] = Counter()
        self._max_events = BATCH_EVENTS
        self._failures = 0
        self._due = 0.0
        self._paused_until = 0.0
        self._flushing = 0
        self._thread: threading.Thread | None = None
        self._closed = False

    def _report(self, *problems: Problem) -> None:
        for problem in problems:
            with suppress(Exception):
                self._settings.on_problem(problem)

    def drop(self, message: str, *events: bytes) -> None:
        with self._changed:
            self._counts["dropped"] += 1
        self._report(Problem("dropped", message, [json.loads(event) for event in events]))

    def add(self, event: bytes, is_outcome: bool) -> None:
        problems = []
        with self._changed:
            drop_reason = "The client is closed" if self._closed else ""
            drop_reason = drop_reason or ("The event is too large" if len(event) > self._settings.queue_bytes else "")
            if not drop_reason:
                self._start()
                if not self._size():
                    self._due = time.monotonic() + self._settings.linger
                (self._outcomes if is_outcome else self._others)[next(self._numbers)] = event
                self._bytes += len(event)
                while self._size() > self._settings.queue_events or self._bytes > self._settings.queue_bytes:
                    victim = next(each for each in chain(self._others, self._outcomes) if each not in self._sending)
                    problems.append(self._lose(victim, "dropped", "The queue is full"))
                if self._size() == 1 or self._is_full():
                    self._changed.notify_all()
        if drop_reason:
            self.drop(drop_reason, event)
        self._report(*problems)

    def flush(self, timeout: float) -> Report:
        with self._changed:
            cutoff = next(self._numbers)
            queues = (self._outcomes, self._others)
            self._flushing += 1
            self._due = self._paused_until
            self._changed.notify_all()
            try:
                self._changed.wait_for(
                    lambda: self._closed or all(next(iter(queue), cutoff) >= cutoff for queue in queues), timeout
                )
            finally:
                self._flushing -= 1
            left = [json.loads(event) for queue in queues for number, event in queue.items() if number < cutoff]
            return Report(self._counts["delivered"], self._counts["rejected"], self._counts["dropped"], left)

    def close(self, timeout: float = 10) -> Report:
        deadline = time.monotonic() + timeout
        # Flush repeatedly, because other threads may log more meanwhile.
        while not self.flush(max(0, deadline - time.monotonic())).undelivered and self._size():
            if time.monotonic() >= deadline:
                break
        with self._changed:
            was_open, self._closed = not self._closed, True
            report = self.flush(0)
        if was_open and report.undelivered:
            message = f"{len(report.undelivered)} events were not confirmed before closing"
            self._report(Problem("undelivered", message, report.undelivered))
        return report

    def _size(self) -> int:
        return len(self._outcomes) + len(self._others)

    def _is_full(self) -> bool:
        return self._size() >= self._max_events or self._bytes >= BATCH_BYTES

    def _start(self) -> None:
        if self._thread:
            return
        thread = threading.Thread(target=self._run, name="joinery", daemon=True)
        thread.start()
        self._thread = thread
        # Unlike atexit, this also runs when a worker of multiprocessing ends.
        Finalize(None, self.close, exitpriority=0)

    def _remove(self, number: int, result: str) -> bytes:
        event = self._outcomes.pop(number, None) or self._others.pop(number)
        self._bytes -= len(event)
        self._counts[result] += 1
        return event

    def _lose(self, number: int, kind: Kind, message: str) -> Problem:
        return Problem(kind, message, [json.loads(self._remove(number, kind))])

    def _take_batch(self) -> Batch:
        """Waits until a batch is due. The batch is empty once the sender is closed."""
        with self._changed:
            while not self._closed:
                is_urgent = not self._failures and (self._flushing or self._is_full())
                wait = 0 if is_urgent else self._due - time.monotonic()
                if self._size() and wait <= 0:
                    break
                self._changed.wait(wait if self._size() else None)
            size = 0
            for number, event in () if self._closed else chain(self._outcomes.items(), self._others.items()):
                size += len(event) + 1
                if self._sending and (size > BATCH_BYTES or len(self._sending) >= self._max_events):
                    break
                self._sending[number] = event
            return self._sending

    def _back_off(self, answer: Answer) -> list[Problem]:
        self._failures += 1
        asked = answer.retry_after or ""
        self._paused_until = time.monotonic() + (min(int(asked), MAX_PAUSE_SECONDS) if asked.isdecimal() else 0)
        backoff = min(2 ** min(self._failures, 10) / 2, MAX_BACKOFF_SECONDS)
        self._due = self._paused_until + backoff * random.SystemRandom().uniform(0.5, 1)
        # Report a 4xx at once. A lost connection or a busy collector is reported only if it lasts for three tries.
        is_client_error = 0 < answer.status < 500 and answer.status != 429
        return [Problem("retrying", answer.message())] if self._failures == (1 if is_client_error else 3) else []

    def _handle_answer(self, batch: Batch, answer: Answer) -> list[Problem]:
        receipt, problems = answer.json(), []
        # Only a receipt counts: a proxy's login page answers 200 too.
        if "accepted" in receipt and isinstance(receipt.get("rejected"), list):
            reasons = {entry["index"]: entry["message"] for entry in receipt["rejected"]}
            for index, number in enumerate(batch):
                if index in reasons:
                    problems.append(self._lose(number, "rejected", reasons[index]))
                else:
                    self._remove(number, "delivered")
            self._max_events = min(BATCH_EVENTS, self._max_events + 1)
        elif answer.status not in (400, 413):
            return self._back_off(answer)
        elif len(batch) > 1:
            self._max_events = (len(batch) + 1) // 2
        else:
            problems = [self._lose(number, "dropped", answer.message()) for number in batch]
        self._failures = 0
        self._due = time.monotonic() + self._settings.linger
        return problems

    def _run(self) -> None:
        while batch := self._take_batch():
            answer = Answer(0)
            with suppress(Exception):
                body = b'{"sent_at":%d,"events":[%b]}' % (self._settings.now_ms(), b",".join(batch.values()))
                answer = self._settings.transport(body)
            with self._changed:
                problems = [] if self._closed else self._handle_answer(batch, answer)
                self._sending = {}
                # Report under the lock, so that a flush returns only afterwards. The lock is reentrant.
                self._report(*problems)
                self._changed.notify_all()

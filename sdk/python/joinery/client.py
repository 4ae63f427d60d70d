"""The client."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .dataset import Dataset, pull
from .events import encode, new_id, plain_fields, present
from .http import Answer, Server
from .sender import Problem, Report, Sender, Settings

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Unpack

    from .fields import Candidate, Common, Context, Id, ImpressionFields, Object, OutcomeFields, PredictionFields


def log_problem(problem: Problem) -> None:
    logging.getLogger("joinery").warning("%s: %s", problem.kind, problem.message)


class Client:
    """One client serves all threads, and all processes that are forked from this one.

    The methods that log return the event's id at once, and report any fault to `on_problem` and not by raising.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        consent: bool | None = None,
        context: Context | None = None,
        on_problem: Callable[[Problem], object] = log_problem,
        linger: float = 1,
        queue_events: int = 100_000,
        queue_bytes: int = 64_000_000,
        cache: str | Path | None = None,
        clock: Callable[[], float] = time.time,
        transport: Callable[[bytes], Answer] | None = None,
    ) -> None:
        url, key = url or os.environ.get("JOINERY_URL", ""), key or os.environ.get("JOINERY_KEY", "")
        if not key or not url.startswith(("http://", "https://")):
            raise ValueError("Give an http or https url and a key, or set JOINERY_URL and JOINERY_KEY")
        self._server = Server(url, key)
        self._shared, self._cache = present(plain_fields({"consent": consent, "context": context})), cache
        self._settings = Settings(
            transport or self._server.post_events,
            on_problem,
            lambda: int(clock() * 1000),
            linger,
            queue_events,
            queue_bytes,
        )
        self._senders: dict[int, Sender] = {}

    def _sender(self) -> Sender:
        """A forked child has its parent's queue and locks but not its thread, so it starts afresh."""
        pid = os.getpid()
        return self._senders.get(pid) or self._senders.setdefault(pid, Sender(self._settings))

    def _log(self, kind: str, fields: Mapping[str, Any]) -> str:
        now = self._settings.now_ms()
        event: dict[str, Any] = {"id": new_id(now), "time": now, **self._shared}
        try:
            # The id comes first, so that the caller gets it back whatever is wrong with the rest.
            event |= present(plain_fields({"id": fields.get("id")}))
            given = present(plain_fields(fields))
            event |= {
                **given,
                "type": kind,
                "context": {**event.get("context", {}), **given.get("context", {})} or None,
            }
            self._sender().add(encode(event), kind == "outcome")
        except Exception as error:
            self._sender().drop(f"The {kind} cannot be sent: {error}")
        return str(event["id"])

    def impression(self, *, item_id: Id, position: int, **fields: Unpack[ImpressionFields]) -> str:
        return self._log("impression", {"item_id": item_id, "position": position, **fields})

    def prediction(
        self, *, request_id: Id, model_version: Id, candidates: Sequence[Candidate], **fields: Unpack[PredictionFields]
    ) -> str:
        own = {"request_id": request_id, "model_version": model_version, "candidates": candidates}
        return self._log("prediction", {**own, **fields})

    def outcome(self, *, action: str, **fields: Unpack[OutcomeFields]) -> str:
        return self._log("outcome", {"action": action, **fields})

    def attribute(self, *, entity: str, key: Id, values: Mapping[str, Any], **fields: Unpack[Common]) -> str:
        return self._log("attribute", {"entity": entity, "key": key, "values": values, **fields})

    def flush(self, timeout: float = 10) -> Report:
        """Returns when what this process has logged so far has been answered, or the time is up."""
        return self._sender().flush(timeout)

    def close(self, timeout: float = 10) -> Report:
        """Flushes and stops. It also happens when the process ends normally."""
        return self._sender().close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read_features(
        self, features: Sequence[str], entities: Sequence[Object], *, request_id: Id | None = None, timeout: float = 1
    ) -> dict[str, Any]:
        """Gives `rows`, in the order of the entities. It is not tried again: a ranker cannot wait."""
        body = json.dumps(plain_fields({"features": features, "entities": entities, "request_id": request_id}))
        with self._server.open("features/read", body.encode(), timeout) as response:
            answer: dict[str, Any] = json.load(response)
        return answer

    def dataset(self, name: str, version: int, revision: int | None = None, *, progress: bool | None = None) -> Dataset:
        """The latest revision unless one is named. By default the progress bar shows on a terminal or in a notebook."""
        cache = self._cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "joinery")
        return pull(self._server, name, version, revision, Path(cache), progress)

"""Requests to the server."""

import json
from http.client import HTTPResponse
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

POST_TIMEOUT_SECONDS = 30


class Answer(NamedTuple):
    """The status is 0 if there was no answer."""

    status: int
    body: bytes = b""
    retry_after: str | None = None

    def json(self) -> dict[str, Any]:
        try:
            parsed = json.loads(self.body)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}

    def message(self) -> str:
        return str(self.json().get("message") or (f"Status {self.status}" if self.status else "No answer"))


class JoineryError(Exception):
    """The server refused, or what it sent is not what its manifest says."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NoRedirects(HTTPRedirectHandler):
    """urllib would send the key on to any host, and turn a POST into a GET."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Server:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._opener = build_opener(NoRedirects)

    def _open(self, path: str, body: bytes | None, timeout: float | None) -> HTTPResponse:
        response: HTTPResponse = self._opener.open(Request(f"{self.url}/v1/{path}", body, self._headers), None, timeout)
        return response

    def open(self, path: str, body: bytes | None = None, timeout: float | None = 60) -> HTTPResponse:
        try:
            return self._open(path, body, timeout)
        except HTTPError as error:
            with error:
                raise JoineryError(Answer(error.code, error.read()).message(), error.code) from None

    def post_events(self, body: bytes) -> Answer:
        try:
            with self._open("events", body, POST_TIMEOUT_SECONDS) as response:
                return Answer(response.status, response.read())
        except HTTPError as error:
            with error:
                return Answer(error.code, error.read(), error.headers.get("Retry-After"))

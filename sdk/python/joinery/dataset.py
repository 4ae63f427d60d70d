"""A revision of a dataset: downloaded once, checked, and read into a frame."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from .events import to_milliseconds
from .http import JoineryError, Server

# Imported only where they are used, so that a model server that only logs does not pay for loading them.
if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

PARTIAL_PREFIX = "joinery-partial-"
# Twice as long as a download waits for the server.
ABANDONED_SECONDS = 7200
UNIT_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def parse_duration(text: str) -> timedelta:
    unit = text.lstrip("0123456789")
    return timedelta(milliseconds=int(text.removesuffix(unit)) * UNIT_MILLISECONDS[unit])


def parse_moment(moment: datetime | date | str) -> datetime:
    """A date means its start in UTC."""
    if isinstance(moment, str):
        is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", moment)
        moment = date.fromisoformat(moment) if is_day else datetime.fromisoformat(moment.replace("Z", "+00:00"))
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day, tzinfo=timezone.utc)
    return EPOCH + timedelta(milliseconds=to_milliseconds(moment))


@dataclass(frozen=True)
class Dataset:
    """The examples of a revision that were shown from `start` up to, and not including, `end`."""

    manifest: dict[str, Any]
    path: Path
    """The Parquet file of the whole revision."""
    start: datetime | None = None
    end: datetime | None = None

    def to_arrow(self, columns: list[str] | None = None) -> pyarrow.Table:
        from pyarrow import parquet

        bounds = [("shown_at", test, moment) for test, moment in ((">=", self.start), ("<", self.end)) if moment]
        return parquet.read_table(self.path, columns=columns, filters=bounds or None, page_checksum_verification=True)

    def to_pandas(self, columns: list[str] | None = None) -> pandas.DataFrame:
        return self.to_arrow(columns).to_pandas()

    def to_polars(self, columns: list[str] | None = None) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.to_arrow(columns))

    def split(self, at: datetime | date | str) -> tuple[Dataset, Dataset]:
        """The examples whose label windows all end before `at`, and those shown from then on.

        Those in between are in neither part, since their labels would leak outcomes of the later period.
        """
        definition, cut = self.manifest["definition"], parse_moment(at)
        windows = [label["window"] for label in definition["labels"].values()]
        longest = max(parse_duration(definition["session"]["max"] if each == "session" else each) for each in windows)
        return (
            replace(self, end=min(cut - longest, self.end or cut)),
            replace(self, start=max(cut, self.start or cut)),
        )


def find_fault(path: Path, manifest: dict[str, Any]) -> str | None:
    """Reads every page, each of which carries its own checksum."""
    import pyarrow
    from pyarrow import compute, parquet

    rows, positives = 0, dict.fromkeys(manifest["positives"], 0)
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            if file.schema_arrow.names != [column["name"] for column in manifest["columns"]]:
                return "it has other columns"
            for batch in file.iter_batches():
                rows += batch.num_rows
                for label in positives:
                    positives[label] += compute.sum(batch[label], min_count=0).as_py()
    except (OSError, pyarrow.ArrowException) as error:
        return f"it cannot be read ({error})"
    if (rows, positives) != (manifest["rows"], manifest["positives"]):
        return f"it has {rows} rows and the positives {positives}"
    return None


def remove_abandoned(cache: Path) -> None:
    """A download that was killed leaves its folder, which may hold people who have since been erased."""
    for folder in cache.glob(f"{PARTIAL_PREFIX}*/"):
        # Another process may have finished it meanwhile.
        with suppress(OSError):
            if time.time() - max(path.stat().st_mtime for path in (folder, *folder.iterdir())) > ABANDONED_SECONDS:
                shutil.rmtree(folder)


def download(server: Server, route: str, path: Path, manifest: dict[str, Any], progress: bool | None) -> None:
    from tqdm.auto import tqdm

    with TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as folder:
        partial = Path(folder, path.name)
        # The server writes the whole file before it answers.
        with server.open(route, timeout=3600) as response, partial.open("wb") as file:
            size, hidden = int(response.headers["Content-Length"]), None if progress is None else not progress
            with tqdm(desc=manifest["dataset"], total=size, unit="B", unit_scale=True, disable=hidden) as bar:
                while chunk := response.read(1 << 20):
                    bar.update(file.write(chunk))
        if fault := find_fault(partial, manifest):
            raise JoineryError(f"The download does not match the manifest of revision {manifest['revision']}: {fault}")
        os.replace(partial, path)


def pull(server: Server, name: str, version: int, revision: int | None, cache: Path, progress: bool | None) -> Dataset:
    revisions = f"datasets/{quote(f'{name}@{version}', safe='')}/revisions"
    with server.open(f"{revisions}/{'latest' if revision is None else revision}") as response:
        manifest = json.load(response)
    for alert in manifest["alerts"]:
        if not alert["excluded"]:
            warnings.warn(
                f"Revision {manifest['revision']} spans alert {alert['id']}. {alert['summary']}", stacklevel=3
            )

    def digest(*parts: object) -> str:
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    remove_abandoned(cache)
    stem = f"{quote(name, safe='')}-v{version}-r{int(manifest['revision'])}-{digest(server.url)}"
    path = cache / f"{stem}-{digest(manifest['checksum'], manifest['columns'])}.parquet"
    # A revision whose checksum has changed had rows removed, and the old copy must not keep them.
    for outdated in set(cache.glob(f"{stem}-*.parquet")) - {path}:
        outdated.unlink(missing_ok=True)
    if not path.exists() or find_fault(path, manifest):
        download(server, f"{revisions}/{manifest['revision']}/examples", path, manifest, progress)
    return Dataset(manifest, path)

"""Published files: found at hand, or downloaded with mirrors, checksums, retries and resumption."""

from __future__ import annotations

import glob
import hashlib
import zipfile
import zlib
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from cptree.data.cache import cache_dir, digest, locked, replacing, writing
from cptree.data.messages import cause, notice, progress
from cptree.errors import InputError

CONNECT_SECONDS = 4.0
ANSWER_SECONDS = 10.0
STALL_SECONDS = 30.0
ATTEMPTS = 6  # in a row that bring nothing new
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0  # seconds before the next one
_PASSING = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Mirror:
    url: str
    zipped: bool = False  # The address gives a zip that holds the file.
    checksum_known: bool = True  # If not, the file is a zip, checked by its own CRCs when read.


@dataclass(frozen=True)
class Published:
    """A file as its publishers give it."""

    place: str  # under --data-dir, and under the cache's downloads
    sha256: str
    mirrors: tuple[Mirror, ...]

    @property
    def name(self) -> str:
        return Path(self.place).name

    @property
    def cached(self) -> Path:
        return cache_dir() / "downloads" / self.place

    def at_hand(self, data_dir: Path | None) -> Path | None:
        return data_dir / self.place if data_dir and (data_dir / self.place).is_file() else None

    def identity(self, data_dir: Path | None) -> str:
        """The digest of the file that `fetch` would give, without fetching it."""
        path = self.at_hand(data_dir)
        return digest(path) if path else self.sha256

    def fetch(self, data_dir: Path | None) -> Path:
        if path := self.at_hand(data_dir):
            return path
        if not self.cached.exists():
            with locked(self.cached, f"downloading {self.name}"):
                if not self.cached.exists():
                    self._download()
        if not self._intact(self.cached, all(mirror.checksum_known for mirror in self.mirrors)):
            raise InputError(
                f"{self.cached} is corrupt (its checksum is not the published one); "
                "delete it to download it again"
            )
        return self.cached

    def _intact(self, path: Path, checksum_known: bool) -> bool:
        return digest(path) == self.sha256 if checksum_known else zipfile.is_zipfile(path)

    def _download(self) -> None:
        failures = []
        for mirror in self.mirrors:
            try:
                return self._download_from(mirror)
            except _Failed as failure:
                failures.append(f"{urlsplit(mirror.url).hostname}: {failure}")
        first = self.mirrors[0]
        raise InputError(
            f"{self.name} is missing and could not be downloaded ({'; '.join(failures)}). "
            f"Get it from {first.url}{', unzip it,' if first.zipped else ''} and put it at "
            f"{self.cached}, or at DIR/{self.place} with --data-dir DIR"
        )

    def _download_from(self, mirror: Mirror) -> None:
        # Each mirror has its own partial file, since their bytes may differ.
        tag = hashlib.sha256(mirror.url.encode()).hexdigest()[:8]
        partial = self.cached.with_name(f"{self.name}.{tag}.part")
        resumed = partial.exists()
        _transfer(mirror.url, partial, self.name)
        try:
            if mirror.zipped:
                _unzip(partial, self.name)
            if not self._intact(partial, mirror.checksum_known):
                raise _Failed("the download is corrupt, its checksum is not the published one")
        except _Failed:
            partial.unlink()
            if resumed:  # What an earlier command left may be of another file.
                return self._download_from(mirror)
            raise
        with writing(self.cached):
            partial.replace(self.cached)
            for stale in self.cached.parent.glob(f"{glob.escape(self.name)}.*.part*"):
                stale.unlink()


class _Failed(Exception):
    """One mirror did not give the file. It is worth so many `attempts`, so many seconds apart."""

    def __init__(self, reason: str, attempts: int = 1, seconds: float = 0) -> None:
        super().__init__(reason)
        self.attempts, self.seconds = attempts, seconds


def _unzip(path: Path, member: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            content = archive.read(next(n for n in archive.namelist() if Path(n).name == member))
    except (zipfile.BadZipFile, zlib.error, StopIteration):
        raise _Failed(f"the download is corrupt, not a zip that holds {member}") from None
    with replacing(path) as file:
        file.write(content)


def _transfer(url: str, partial: Path, name: str) -> None:
    """Complete `partial`, going on from where a broken connection or command left it."""
    import tenacity

    furthest, fruitless = _size(partial), 0

    def count(state: Any) -> None:
        nonlocal furthest, fruitless
        fruitless = 0 if _size(partial) > furthest else fruitless + 1
        furthest = max(furthest, _size(partial))

    def gives_up(state: Any) -> bool:
        # A host that has sent something is worth waiting for. Being offline should show at once.
        worth = state.outcome.exception().attempts
        return fruitless >= (ATTEMPTS if furthest and worth > 1 else worth)

    def wait(state: Any) -> float:
        asked = state.outcome.exception().seconds
        return min(max(FIRST_WAIT * 2 ** (fruitless - 1), asked), LONGEST_WAIT)

    def say(state: Any) -> None:
        notice(f"Downloading {name}: {state.outcome.exception()}; trying again")

    failed = tenacity.retry_if_exception_type(_Failed)
    retrying = tenacity.Retrying(
        retry=failed, after=count, stop=gives_up, wait=wait, before_sleep=say, reraise=True
    )
    retrying(_continue, url, partial, name)


def _size(partial: Path) -> int:
    return partial.stat().st_size if partial.exists() else 0


def _continue(url: str, partial: Path, name: str) -> None:
    start = _size(partial)
    with answer(url, {"Range": f"bytes={start}-"} if start else {}) as response:
        status, after = response.status_code, response.headers.get("Retry-After", "")
        if status == 416 and start:  # Nothing is left to send.
            return
        if not response.ok:
            attempts = ATTEMPTS if status in _PASSING else 1
            raise _Failed(f"HTTP {status}", attempts, float(after) if after.isdecimal() else 0)
        if not _receive(response, partial, start if status == 206 else 0, name):
            raise _Failed("the connection broke; what arrived is kept", ATTEMPTS)


def _receive(response: Any, partial: Path, done: int, name: str) -> bool:
    import requests

    length = response.headers.get("Content-Length", "")
    total = done + int(length) if length.isdigit() else None
    with (
        writing(partial),
        partial.open("ab" if done else "wb") as file,
        progress(f"Downloading {name}", total, in_bytes=True) as report,
    ):
        try:
            for block in response.iter_content(1 << 16):
                done += file.write(block)
                report(done)
        except requests.RequestException:
            return False
    return total is None or done >= total


def answer(url: str, headers: dict[str, str]) -> Any:
    """Begin a GET. A thread sets the deadline, since no time-out covers a name's lookup."""
    import requests

    outcome: Future[Any] = Future()

    def ask() -> None:
        try:
            plain = {**headers, "Accept-Encoding": "identity"}
            outcome.set_result(
                requests.get(
                    url, headers=plain, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS)
                )
            )
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=ask, daemon=True).start()
    try:
        return outcome.result(ANSWER_SECONDS)
    except (TimeoutError, requests.Timeout):
        raise _Failed("no answer", attempts=2) from None
    except requests.exceptions.SSLError:
        raise _Failed("its certificate was refused") from None
    except requests.ConnectionError:
        raise _Failed("no connection", attempts=3) from None
    except requests.RequestException as error:
        raise _Failed(cause(error)) from None


def reachable(url: str) -> bool:
    """Whether a host answers within seconds: asked before a library that would wait long."""
    try:
        answer(url, {}).close()
    except _Failed:
        return False
    return True

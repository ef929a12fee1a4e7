"""Downloading a file so that only the whole, right file gets its final name."""

import gzip
import logging
import re
import shutil
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from fairbandit.errors import FairbanditError, Unreachable
from fairbandit.io.atomic import replacing
from fairbandit.io.fingerprint import sha256_of
from fairbandit.io.formats.unpack import WEB_PAGE, is_cut_short

TIMEOUT = 20  # Seconds of silence.
LONGEST_WAIT = 120  # Seconds. If a server asks for a longer pause, the download is given up.
_ATTEMPTS, _AS_IT_IS = stop_after_attempt(3), {"Accept-Encoding": "identity"}
_WHOLE = (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION)  # The second is from a proxy.
# Besides a server's own errors, these may not come again. An answer such as 404 would.
_PASSING = (202, 206, 408, 425, 429)
_REASONS = {"Proxy": "the proxy failed", "SSL": "no secure connection", "Timeout": "no answer"}
_REASONS |= {"Protocol": "the connection was cut", "Connection": "no connection"}
_PROGRESS_SECONDS = 5
_progress = logging.getLogger("fairbandit.progress")  # A job shows this one on the terminal.


def download(url: str, target: Path, sha256: str | None) -> str:
    """Save `url` as `target` and return its SHA-256, which must be `sha256` if that is given.

    Raises `Unreachable` if three attempts bring no whole file, and leaves `target` as it was.
    """
    if not re.match(r"(?i)https?://[^/\s]", url):
        raise FairbanditError(f"{url} is not an http(s) address. Give a local file as `path`.")
    try:
        with replacing(target) as scratch:
            _save(url, scratch)
            return _verified(url, scratch, sha256)
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        reasons = (why for kind, why in _REASONS.items() if kind in type(error).__name__)
        reason = next(reasons, str(error).rstrip("."))
        raise Unreachable(f"{url} could not be downloaded: {reason}.") from None
    except OSError as error:
        raise FairbanditError(f"{target} cannot be written ({error.strerror}).") from None


def _may_pass(error: BaseException) -> bool:
    """Whether another attempt is worth making."""
    if (reply := getattr(error, "response", None)) is None:
        return isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError)
    is_passing = reply.status_code >= 500 or reply.status_code in _PASSING
    return is_passing and _pause_asked(reply) <= LONGEST_WAIT


def _pause(state: RetryCallState) -> float:
    """One second and then two, or longer if the server asks for that."""
    reply = getattr(state.outcome and state.outcome.exception(), "response", None)
    if asked := 0 if reply is None else _pause_asked(reply):
        _progress.info(f"The server asks us to wait {asked:.0f} s before we try again.")
    return max(asked, 2.0 ** (state.attempt_number - 1))


def _pause_asked(reply: requests.Response) -> float:
    """The seconds of `Retry-After`, which may also be a date. 0 if there is none."""
    with suppress(KeyError, urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(reply.headers["Retry-After"])
    return 0


@retry(retry=retry_if_exception(_may_pass), stop=_ATTEMPTS, wait=_pause, reraise=True)
def _save(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUT, headers=_AS_IT_IS) as reply:
        if reply.status_code not in _WHOLE:
            answer = f"the server answered {reply.status_code} ({reply.reason})"
            if asked := _pause_asked(reply):
                answer += f", and asks us to try again in {asked:,.0f} s"
            raise requests.HTTPError(answer, response=reply)
        # urllib3 would unpack half of a gzip stream without a word, so that is done below.
        is_gzipped = reply.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        _receive(reply, url, path, decoded=not is_gzipped)
    if is_cut_short(path):  # A server need not say how long its reply is.
        raise requests.RequestException("the file was cut short")
    # Some servers label a .gz file as packed for the journey, and unpacking would change it.
    about = url + "".join(reply.headers.get(f"Content-{x}", "") for x in ("Type", "Disposition"))
    if is_gzipped and not re.search(r"(?i)\.t?gz|gzip", about):
        with (
            suppress(gzip.BadGzipFile),  # It is labelled as packed, but it is not.
            replacing(path) as scratch,
            gzip.open(path) as packed,
            scratch.open("wb") as file,
        ):
            shutil.copyfileobj(packed, file)


def _receive(reply: requests.Response, url: str, path: Path, *, decoded: bool) -> None:
    told = time.monotonic()
    with path.open("wb") as file:
        for chunk in reply.raw.stream(2**16, decode_content=decoded):
            file.write(chunk)
            if time.monotonic() - told >= _PROGRESS_SECONDS:
                told, done, left = time.monotonic(), reply.raw.tell(), reply.raw.length_remaining
                total = "" if left is None else f" of {(done + left) / 1e6:,.1f}"
                _progress.info(f"{url}: {done / 1e6:,.1f}{total} MB")


def _verified(url: str, path: Path, expected: str | None) -> str:
    with path.open("rb") as file:
        head = file.read(2048)
    if not head.strip() or re.match(WEB_PAGE, head):
        what = "a web page (HTML)" if head.strip() else "an empty file"
        raise Unreachable(f"{url} gave {what}, not the data.")
    if (found := sha256_of(path)) != (expected or found).lower():
        raise FairbanditError(
            f"{url} gave a file with SHA-256 {found}, not {expected}.\n"
            "If that is the file you want, set `sha256` to the new hash."
        )
    return found

"""Downloading a file so that only the whole, right file gets its final name."""

import logging
import re
import time
from pathlib import Path

import requests
import urllib3.exceptions
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from fairbandit.errors import FairbanditError, Unreachable
from fairbandit.io.atomic import replacing
from fairbandit.io.fingerprint import sha256_of
from fairbandit.io.formats.unpack import WEB_PAGE

TIMEOUT = 20  # Seconds of silence.
_ATTEMPTS, _AS_IT_IS = stop_after_attempt(3), {"Accept-Encoding": "identity"}
_REASONS = {"Proxy": "the proxy failed", "SSL": "no secure connection", "Timeout": "no answer"}
_REASONS |= {"Protocol": "the connection was cut", "Connection": "no connection"}
_PROGRESS_SECONDS = 5
_progress = logging.getLogger("fairbandit.progress")  # A job shows this one on the terminal.


def download(url: str, target: Path, sha256: str | None) -> str:
    """Save `url` as `target` and return its SHA-256, which must be `sha256` if that is given."""
    if not re.match(r"(?i)https?://[^/\s]", url):
        raise FairbanditError(f"{url} is not an http(s) address. Give a local file as `path`.")
    try:
        with replacing(target) as scratch:
            _save(url, scratch)
            return _verified(url, scratch, sha256)
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        reasons = (why for kind, why in _REASONS.items() if kind in type(error).__name__)
        raise Unreachable(f"{url} could not be downloaded: {next(reasons, error)}.") from None
    except OSError as error:
        raise FairbanditError(f"{target} cannot be written ({error.strerror}).") from None


def _may_pass(error: BaseException) -> bool:
    """An answer such as 404 would only come again."""
    status = getattr(getattr(error, "response", None), "status_code", 500)
    return isinstance(error, Exception) and (status >= 500 or status in (408, 425, 429))


@retry(retry=retry_if_exception(_may_pass), stop=_ATTEMPTS, wait=wait_exponential(), reraise=True)
def _save(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUT, headers=_AS_IT_IS) as reply:
        reply.raise_for_status()
        # Some servers label a .gz file as packed for the journey, and unpacking would change it.
        about = url + "".join(
            reply.headers.get(f"Content-{x}", "") for x in ("Type", "Disposition")
        )
        is_gzip, told = re.search(r"(?i)\.t?gz|gzip", about), time.monotonic()
        with path.open("wb") as file:
            for chunk in reply.raw.stream(2**16, decode_content=not is_gzip):
                file.write(chunk)
                if time.monotonic() - told >= _PROGRESS_SECONDS:
                    told, done, left = (
                        time.monotonic(),
                        reply.raw.tell(),
                        reply.raw.length_remaining,
                    )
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

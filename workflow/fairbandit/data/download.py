"""Downloading a file so that only the whole, right file gets its final name."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fairbandit.data.formats.webpage import is_web_page
from fairbandit.errors import FairbanditError
from fairbandit.support.atomic import replacing
from fairbandit.support.fingerprint import sha256_of

if TYPE_CHECKING:
    from requests import Response

_CHUNK = 2**16
_PROGRESS_SECONDS = 5
_TRY_LATER = (408, 425, 429)  # Other client errors, such as 404, would only come again.
_log = logging.getLogger("fairbandit")
_progress = logging.getLogger("fairbandit.progress")  # A job shows this one on the terminal.


class Unreachable(FairbanditError):
    """The server did not deliver the file. Unlike a wrong file, this may pass."""


class _Failure(Exception):
    """Why one attempt failed, and whether another is pointless."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final


def download(
    url: str,
    target: Path,
    sha256: str | None,
    *,
    attempts: int = 3,
    timeout: float = 20,
    pause: float = 1,
) -> str:
    """Save `url` as `target` and return its SHA-256, which must be `sha256` if that is given.

    `timeout` is the longest silence, in seconds. The `pause` between attempts doubles each time.
    """
    if not url.lower().startswith(("http://", "https://")):
        raise FairbanditError(f"{url} is not an http(s) address. Give a local file as `path`.")
    try:
        with replacing(target) as scratch:
            _fetch_with_retries(url, scratch, attempts, timeout, pause)
            return _verified(url, scratch, sha256)
    except OSError as error:
        raise FairbanditError(
            f"{target} cannot be written ({error.strerror or error}). "
            "Check the folder's permissions and free space."
        ) from None


def _fetch_with_retries(url: str, path: Path, attempts: int, timeout: float, pause: float) -> None:
    for attempt in itertools.count(1):
        try:
            return _fetch(url, path, timeout)
        except _Failure as failure:
            if failure.final or attempt >= attempts:
                tries = f" in {attempt} attempts" if attempt > 1 else ""
                raise Unreachable(f"{url} could not be downloaded{tries}: {failure}.") from None
            wait = pause * 2 ** (attempt - 1)
            _log.info("%s: %s; trying again in %g s.", url, failure, wait)
            time.sleep(wait)


def _fetch(url: str, path: Path, timeout: float) -> None:
    import requests
    import urllib3.exceptions

    try:
        headers = {"Accept-Encoding": "identity"}
        with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
            _check_status(response)
            with path.open("wb") as file:
                file.writelines(_with_progress(_body(response), response, url))
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise _Failure(f"no answer for {timeout:g} s") from None
    except requests.exceptions.SSLError:
        raise _Failure("no secure connection; the certificate may be invalid") from None
    except requests.TooManyRedirects:
        raise _Failure("it redirects in a circle", final=True) from None
    except requests.ConnectionError:
        raise _Failure("no connection") from None
    except ValueError:  # Both libraries' complaints about an address are of this type.
        raise FairbanditError(f"{url} is not a valid address, or leads to none.") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise _Failure("the connection was cut") from None


def _check_status(response: "Response") -> None:
    status = response.status_code
    if status >= 300 or status == 206:  # 206 is a part of the file.
        final = status < 500 and status not in _TRY_LATER
        raise _Failure(f"the server answered {status} {response.reason}".strip(), final=final)


def _body(response: "Response") -> Iterator[bytes]:
    """The file's own bytes.

    Some servers label a .gz file as `Content-Encoding: gzip`, and decoding that would change
    the file. Others compress a plain file for the journey, although asked not to.
    """
    names = (response.url.partition("?")[0], response.headers.get("Content-Disposition", ""))
    is_gzip = "gzip" in response.headers.get("Content-Type", "") or any(
        name.rstrip('"').lower().endswith((".gz", ".tgz")) for name in names
    )
    return iter(response.raw.stream(_CHUNK, decode_content=not is_gzip))


def _with_progress(chunks: Iterable[bytes], response: "Response", url: str) -> Iterator[bytes]:
    length = response.headers.get("Content-Length", "")
    total = f" of {int(length) / 1e6:,.1f}" if length.isdecimal() else ""
    reported = time.monotonic()
    for chunk in chunks:
        yield chunk
        if time.monotonic() - reported >= _PROGRESS_SECONDS:
            reported = time.monotonic()
            _progress.info("%s: %s%s MB", url, f"{response.raw.tell() / 1e6:,.1f}", total)


def _verified(url: str, path: Path, expected: str | None) -> str:
    with path.open("rb") as file:
        head = file.read(2048)
    if not head:
        raise FairbanditError(f"{url} gave an empty file. Check the address.")
    if is_web_page(head):
        raise FairbanditError(
            f"{url} gave a web page (HTML), not data. Use the address of the file itself, "
            "or download it in a browser and give its `path`."
        )
    found = sha256_of(path)
    if expected is not None and found != expected.strip().lower():
        raise FairbanditError(
            f"{url} gave a file with SHA-256 {found}, not {expected}.\n"
            "If that is the file you want, set `sha256` to the new hash."
        )
    return found

"""The sources that the operator allows. Every address is made from one of them."""

import os
import time
import urllib.error
import urllib.request
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fetcher.cache import FetchError

_sources: dict[str, str] = {}
_SECONDS = 20
_TRIES = 3


def configure(sources: dict[str, str], proxies: dict[str, str], certificates: str) -> None:
    _sources.update(sources)
    bundle = Path("/tmp/certificates.pem")
    bundle.write_text(certificates)
    os.environ.update(proxies, SSL_CERT_FILE=str(bundle), PIP_CERT=str(bundle))


def address(source: str) -> str:
    """With no closing slash. It may hold a password, so it must not reach the volume."""
    if source not in _sources:
        raise FetchError(f"REPLAYBOX_FETCH_FROM does not allow {source}")
    return _sources[source]


def host(source: str) -> str:
    return urlsplit(address(source)).netloc.rpartition("@")[2]


def get(source: str, path: str, accept: str = "*/*") -> bytes | None:
    """None if the source has no such thing."""
    return download(source, f"{address(source)}/{path}", accept)


def download(source: str, url: str, accept: str = "*/*") -> bytes | None:
    """For an address that the source itself gave. Its password goes to no other host."""
    own, parts = urlsplit(address(source)), urlsplit(url)
    parts = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
    if parts.scheme not in ("http", "https"):
        raise FetchError(f"{host(source)} gave an address that is not on the web")
    request = urllib.request.Request(
        parts.geturl(), headers={"Accept": accept, "User-Agent": "replaybox"}
    )
    if own.username and (parts.scheme, parts.netloc) == (own.scheme, host(source)):
        login = unquote(f"{own.username}:{own.password or ''}").encode()
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login).decode()}")
    for attempt in range(_TRIES):
        time.sleep(attempt / 2)
        try:
            with urllib.request.urlopen(request, timeout=_SECONDS) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            if error.code in (404, 410):
                return None
            why = f"{parts.netloc} answered with status {error.code}"
            if error.code < 500 and error.code != 429:
                break
        except (OSError, HTTPException) as error:
            why = f"{parts.netloc} cannot be reached: {getattr(error, 'reason', error)}"
            if "CERTIFICATE_VERIFY_FAILED" in why:
                why += ". Name your network's certificates in SSL_CERT_FILE"
                break
    raise FetchError(why)

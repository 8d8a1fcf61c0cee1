"""Where programs are fetched from: the operator's choice, never a log's or a project's."""

import configparser
import os
import re
import ssl
import tomllib
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import certifi

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.core.programs import CONDA, CRATES, PYPI

_BUNDLES = "PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE CONDA_SSL_VERIFY CARGO_HTTP_CAINFO".split()
_CERTIFICATE = regex(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _text(path: str | Path) -> str:
    with suppress(OSError):
        return Path(os.path.expanduser(path)).read_text("utf-8-sig", errors="replace")
    return ""


def _pip_setting(key: str) -> str:
    config = _variable("XDG_CONFIG_HOME") or "~/.config"
    paths = ["/etc/pip.conf", "~/.pip/pip.conf", "~/Library/Application Support/pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for path in (*paths, f"{config}/pip/pip.conf", _variable("PIP_CONFIG_FILE")):
        with suppress(configparser.Error):
            parser.read_string(_text(path))
    keys = (key, key.replace("-", "_"))
    found = (parser.get(part, k, fallback="") for part in ("install", "global") for k in keys)
    return next(filter(None, found), "")


def _pypi() -> str:
    given = _variable("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
    return given or _pip_setting("index-url") or "https://pypi.org/simple"


def _conda() -> str:
    text = _text(_variable("CONDARC") or "~/.condarc")
    written = re.search(r"""^channel_alias:\s*["']?([^\s"']+)""", text, re.M)
    alias = _variable("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS") or (written and written[1])
    return f"{(alias or 'https://conda.anaconda.org').rstrip('/')}/conda-forge"


def _crates() -> str:
    """Only a sparse index can be asked for one crate."""
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        config = tomllib.loads(_text(f"{_variable('CARGO_HOME') or '~/.cargo'}/config.toml"))
        name = config["source"]["crates-io"]["replace-with"]
        url = config["source"].get(name, {}).get("registry") or config["registries"][name]["index"]
        if url.startswith("sparse+"):
            return str(url.removeprefix("sparse+"))
    return "https://index.crates.io"


_USUAL: dict[str, Callable[[], str]] = {CONDA: _conda, PYPI: _pypi, CRATES: _crates}


def addresses(setting: str) -> dict[str, str]:
    """By source. The setting's words are `all`, a source, or SOURCE=ADDRESS."""
    found: dict[str, str] = {}
    for word in setting.replace(",", " ").split():
        name, _, given = word.partition("=")
        for source in _USUAL if name.lower() == "all" else [name.lower()]:
            found[source] = (given or found.get(source) or _USUAL[source]()).rstrip("/")
    for source, url in found.items():
        if not re.fullmatch(r"https?://[^\s/]+\S*", url):
            raise BadInputError(
                f"The mirror that is set for {source} is not a web address. Correct it, or "
                f"set REPLAYBOX_FETCH_FROM to 'all {source}=https://HOST/PATH'.",
                reason="BAD_SETTING",
            )
    return found


def proxies() -> dict[str, str]:
    found = urllib.request.getproxies()
    return {f"{kind}_proxy": found[kind] for kind in ("http", "https", "no") if kind in found}


def on_this_machine(url: str) -> bool:
    host = urlsplit(url if "//" in url else f"//{url}").hostname or ""
    return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", host))


def certificates() -> str:
    """All that this machine's package tools trust, as PEM. The sandbox image trusts nothing."""
    found = (each for path in _bundles() for each in _CERTIFICATE.findall(_text(path)))
    return "".join(f"{each}\n" for each in dict.fromkeys(found))


def _bundles() -> Iterator[str | Path]:
    system = ssl.get_default_verify_paths()  # which follows SSL_CERT_FILE and SSL_CERT_DIR
    yield system.cafile or certifi.where()
    yield from Path(system.capath).glob("*.[0-9]") if system.capath else ()
    yield from filter(None, (*map(_variable, _BUNDLES), _pip_setting("cert")))

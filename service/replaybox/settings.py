"""The service's settings: REPLAYBOX_* variables, over a TOML file, over the defaults."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from replaybox.core.errors import BadInputError
from replaybox.core.sizes import read_size
from replaybox.core.system import default_home

_PREFIX = "REPLAYBOX_"
_NOT_SETTINGS = ("CONFIG", "SERVER", "TOKEN", "CA_CERT")  # the file's name, and the client's own
_MIB, _GIB = 1 << 20, 1 << 30
_FORMS = {
    "database_url": (
        r"postgres(ql)?(\+psycopg)?://([^@\s]*@)?(\[[^]]+]|[^:/@?\s]*)(:\d+)?(/\S*)?",
        "postgresql://user:password@host/replaybox, with any @ in the password as %40",
    ),
    "blobs_url": (r"s3://[^/\s]+\S*", "s3://bucket or s3://bucket/prefix"),
    "blobs_endpoint": (r"https?://\S+", "https://s3.example.org"),
    "fetch_from": (
        r"(?i)((all|(conda-forge|pypi|crates)(=https?://[^\s,]+)?)([\s,]+|$))+",
        "all, or conda-forge,crates,pypi=https://mirror.example.org/simple",
    ),
    "temporal": (r"[^/\s]+:\d+", "temporal.example.org:7233"),
    "fetch_volume": (r"[A-Za-z0-9][A-Za-z0-9_.-]+", "replaybox-tools-1"),
    "waived_limits": (r"(?i)(memory|swap|cpus|processes|[, ])*", "memory,swap,cpus,processes"),
}
_CLUSTER = ("database_url", "blobs_url", "temporal")
_PATHS = ("home", "tls_cert", "tls_key")
_MAY_HOLD_SECRETS = ("database_url", "fetch_from")

_FINITE = sys.float_info.max
_BYTES = Meta(title="bytes")
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=_FINITE)]
Span = Annotated[float, Meta(ge=0, le=_FINITE)]
Size = Annotated[int, Meta(ge=1), _BYTES]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """docs/operations.md says what each one means."""

    home: Path = msgspec.field(default_factory=default_home)
    listen: str = "127.0.0.1:7411"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    metrics_listen: str = ""

    database_url: str = ""
    blobs_url: str = ""
    blobs_endpoint: str = ""
    temporal: str = ""
    lease_seconds: Annotated[float, Meta(ge=2, le=3600)] = 15

    workers: Count = 2
    running_per_caller: Count = 2
    queued_per_caller: Count = 100
    quota_per_caller: Annotated[int, Meta(ge=0), _BYTES] = 100 * _GIB
    max_attempts: Count = 5
    retention_days: Span | None = None  # a server's default is not the embedded service's
    drain_seconds: Span = 20

    model: str = "claude-sonnet-4-6"
    model_context_tokens: Annotated[int, Meta(ge=50_000)] = 200_000
    model_retries: Annotated[int, Meta(ge=0)] = 4

    images: str = ""
    fetch_from: str = ""
    fetch_network: str = ""
    fetch_volume: str = "replaybox-tools-1"
    runtime: str | None = None
    waived_limits: str = ""
    warm_containers: Annotated[int, Meta(ge=0, le=32)] = 2
    sandbox_memory: Size = 4 * _GIB
    sandbox_disk: Size = 4 * _GIB
    sandbox_cpus: Amount = 4.0
    sandbox_processes: Count = 1024
    sandbox_seconds: Amount = 900.0
    sandbox_output: Size = 64 * _MIB

    max_upload_bytes: Size = 32 * _GIB
    max_line_bytes: Size = 256 * _MIB
    max_nesting: Count = 500
    max_events: Count = 3_000_000
    max_files: Count = 1_000_000
    max_tree_bytes: Size = 4 * _GIB

    def __repr__(self) -> str:
        shown = (key for key in self.__struct_fields__ if key not in _MAY_HOLD_SECRETS)
        return f"Settings({', '.join(f'{key}={getattr(self, key)!r}' for key in shown)})"


def load_settings(config: Path | None = None) -> Settings:
    """`config` defaults to $REPLAYBOX_CONFIG. A fault is reported by its variable or its key."""
    variables = {
        name.upper(): value
        for name, value in os.environ.items()
        if value and name.startswith(_PREFIX)
    }
    keys = {_PREFIX + key.upper(): key for key in Settings.__struct_fields__}
    _check_names(variables, [*keys, *(_PREFIX + name for name in _NOT_SETTINGS)], "the environment")
    if config is None and (named := os.environ.get(f"{_PREFIX}CONFIG")):
        config = Path(named).expanduser()
    written = _read(config) if config else {}
    given = {key: (f"{key} in {config}", value) for key, value in written.items()}
    given |= {keys[name]: (name, value) for name, value in variables.items() if name in keys}
    values, faults = {}, []
    for key, (where, value) in given.items():
        try:
            values[key] = _value(key, value)
        except ValueError as error:
            faults.append(f"{where}: {error}")
    if faults:
        raise _bad(f"{'; '.join(faults)}. Correct it, or remove it for the default.")
    settings = Settings(**values)
    absent = [_PREFIX + key.upper() for key in _CLUSTER if not getattr(settings, key)]
    if 0 < len(absent) < len(_CLUSTER):
        raise _bad(f"A cluster also needs {' and '.join(absent)}. See docs/operations.md.")
    return settings


def _value(key: str, given: object) -> Any:
    """No error quotes what was given, which may hold a password."""
    if key in _PATHS:
        if not isinstance(given, str | Path):
            raise ValueError("Write a path, in quotes")
        return Path(given).expanduser().resolve()
    kind = Settings.__annotations__[key]
    if isinstance(given, str):
        given = text = given.strip()
        if _BYTES in getattr(kind, "__metadata__", ()):
            given = read_size(text)
        elif kind not in (str, str | None):
            given = _number(text)
        elif (
            key in _FORMS
            and (text or key == "fetch_volume")
            and not re.fullmatch(_FORMS[key][0], text)
        ):
            raise ValueError(f"Write it like {_FORMS[key][1]}")
    return msgspec.convert(given, kind, strict=False)


def _number(text: str) -> float:
    try:
        return float(text) if set(text) & set(".eE") else int(text)
    except ValueError:
        raise ValueError("Write a number, with no unit") from None


def _read(config: Path) -> dict[str, Any]:
    import tomllib  # most runs have no file

    try:
        written = tomllib.loads(config.read_text("utf-8-sig"))
    except OSError as error:
        raise _bad(f"Cannot read the settings file {config}: {error.strerror}.") from None
    except ValueError as error:
        raise _bad(
            f'{config} is not TOML in UTF-8: {error}. Write lines like sandbox_disk = "8GiB".'
        ) from None
    _check_names(written, list(Settings.__struct_fields__), str(config))
    for key in _PATHS:
        if isinstance(written.get(key), str):
            written[key] = config.parent / Path(written[key]).expanduser()
    return written


def _check_names(given: Iterable[str], known: list[str], where: str) -> None:
    for name in sorted(set(given).difference(known)):
        import difflib

        close = difflib.get_close_matches(name, known, 1, 0.75)
        advice = f"Did you mean {close[0]}?" if close else "docs/operations.md lists them all."
        raise _bad(f"{name} in {where} is not a setting. {advice}")


def _bad(message: str) -> BadInputError:
    return BadInputError(message, reason="BAD_SETTING")

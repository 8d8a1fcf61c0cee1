"""The service's settings: REPLAYBOX_* variables, over a TOML file, over the defaults."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import ByteSize, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from replaybox.core.errors import BadInputError
from replaybox.core.system import default_home

_PREFIX = "REPLAYBOX_"
_NOT_SETTINGS = ("CONFIG", "SERVER", "TOKEN", "CA_CERT")  # the file's name, and the client's own
_MIB, _GIB = 1 << 20, 1 << 30
_ADDRESSES = {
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
}
_CLUSTER = ("database_url", "blobs_url", "temporal")

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Size = Annotated[ByteSize, Field(ge=1)]


class Settings(BaseSettings):
    """docs/operations.md says what each one means."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=default_home)
    listen: str = "127.0.0.1:7411"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    metrics_listen: str = ""

    database_url: str = Field(default="", repr=False)
    blobs_url: str = ""
    blobs_endpoint: str = ""
    temporal: str = ""
    lease_seconds: float = Field(default=15, ge=2, le=3600)

    workers: Count = 2
    running_per_caller: Count = 2
    queued_per_caller: Count = 100
    quota_per_caller: Annotated[ByteSize, Field(ge=0)] = ByteSize(100 * _GIB)
    max_attempts: Count = 5
    retention_days: float = Field(default=30, ge=0, allow_inf_nan=False)
    drain_seconds: float = Field(default=20, ge=0, allow_inf_nan=False)

    model: str = "claude-sonnet-4-6"
    model_context_tokens: int = Field(default=200_000, ge=50_000)
    model_retries: int = Field(default=4, ge=0)

    images: str = ""
    fetch_from: str = Field(default="", repr=False)
    fetch_network: str = ""
    fetch_volume: str = Field(default="replaybox-tools-1", pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]+$")
    runtime: str | None = None
    waived_limits: str = Field(default="", pattern=r"(?i)^(memory|swap|cpus|processes|[, ])*$")
    warm_containers: int = Field(default=2, ge=0, le=32)
    sandbox_memory: Size = ByteSize(4 * _GIB)
    sandbox_disk: Size = ByteSize(4 * _GIB)
    sandbox_cpus: Amount = 4.0
    sandbox_processes: Count = 1024
    sandbox_seconds: Amount = 900.0
    sandbox_output: Size = ByteSize(64 * _MIB)

    max_upload_bytes: Size = ByteSize(32 * _GIB)
    max_line_bytes: Size = ByteSize(256 * _MIB)
    max_nesting: Count = 500
    max_events: Count = 3_000_000
    max_files: Count = 1_000_000
    max_tree_bytes: Size = ByteSize(4 * _GIB)

    @field_validator("home", "tls_cert", "tls_key")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator(*_ADDRESSES)
    @classmethod
    def _address(cls, given: str, info: ValidationInfo) -> str:
        pattern, example = _ADDRESSES[info.field_name or ""]
        if (given := given.strip()) and not re.fullmatch(pattern, given):
            raise PydanticCustomError("address", f"Write it like {example}")
        return given

    @field_validator("sandbox_memory", "sandbox_disk", "sandbox_output", "max_tree_bytes")
    @classmethod
    def _plain(cls, size: int) -> int:
        return int(size)  # these reach encoders that refuse a subclass of int


def load_settings(config: Path | None = None) -> Settings:
    """`config` defaults to $REPLAYBOX_CONFIG. A fault is reported by its variable or its key."""
    variables = {
        name.upper() for name, value in os.environ.items() if value and name.startswith(_PREFIX)
    }
    known = [_PREFIX + name.upper() for name in (*Settings.model_fields, *_NOT_SETTINGS)]
    _check_names(variables, known, "the environment")
    if config is None and (named := os.environ.get(f"{_PREFIX}CONFIG")):
        config = Path(named).expanduser()
    written = _read(config) if config else {}
    written = {key: each for key, each in written.items() if _PREFIX + key.upper() not in variables}
    try:
        settings = Settings(**written)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = str(fault["loc"][0])
            where = f"{key} in {config}" if key in written else _PREFIX + key.upper()
            faults.append(f"{where}: {fault['msg']}")
        raise _bad(f"{'; '.join(faults)}. Correct it, or remove it for the default.") from None
    absent = [_PREFIX + key.upper() for key in _CLUSTER if not getattr(settings, key)]
    if 0 < len(absent) < len(_CLUSTER):
        raise _bad(f"A cluster also needs {' and '.join(absent)}. See docs/operations.md.")
    return settings


def _read(config: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(config.read_text("utf-8-sig"))
    except OSError as error:
        raise _bad(f"Cannot read the settings file {config}: {error.strerror}.") from None
    except ValueError as error:
        raise _bad(
            f'{config} is not TOML in UTF-8: {error}. Write lines like sandbox_disk = "8GiB".'
        ) from None
    _check_names(written, list(Settings.model_fields), str(config))
    for key in ("home", "tls_cert", "tls_key"):
        if isinstance(written.get(key), str):
            written[key] = config.parent / Path(written[key]).expanduser()
    return written


def _check_names(given: Iterable[str], known: list[str], where: str) -> None:
    for name in sorted(set(given).difference(known)):
        close = difflib.get_close_matches(name, known, 1, 0.75)
        advice = f"Did you mean {close[0]}?" if close else "docs/operations.md lists them all."
        raise _bad(f"{name} in {where} is not a setting. {advice}")


def _bad(message: str) -> BadInputError:
    return BadInputError(message, reason="BAD_SETTING")

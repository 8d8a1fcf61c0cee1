"""The service's settings, read from REPLAYBOX_* environment variables."""

import os
from pathlib import Path

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from replaybox.core.errors import BadInputError


def _default_home() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    # The XDG specification says to ignore a relative path.
    return (data if data.is_absolute() else Path.home() / ".local/share") / "replaybox"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REPLAYBOX_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=_default_home)  # the folder of the store
    workers: int = Field(default=2, ge=1)  # recoveries that run at once
    images: str = ""  # the names that a recovery may ask for, between commas; * allows all

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()


def load_settings() -> Settings:
    """Settings from the environment, with a bad value reported by its variable's name."""
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"REPLAYBOX_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise BadInputError(
            f"{'; '.join(faults)}. Correct the variable or unset it.", reason="BAD_SETTING"
        ) from None

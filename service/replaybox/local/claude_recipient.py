"""Who gets what the user's `claude` sends."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from replaybox.local.paths import claude_folder

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_CLOUDS = {
    "BEDROCK": "Amazon Bedrock",
    "MANTLE": "Amazon Bedrock",
    "VERTEX": "Google Vertex AI",
    "FOUNDRY": "Microsoft Foundry",
    "ANTHROPIC_AWS": "Claude on AWS",
    "ANTHROPIC_GOOGLE_CLOUD": "Claude on Google Cloud",
}


class _Settings(msgspec.Struct):
    env: dict[str, msgspec.Raw] = {}  # raw, so that a key or token there is never decoded


def recipient() -> str:
    """Such as `Anthropic`, `Amazon Bedrock` or `https://gateway.example.org`."""
    files = [f"{claude_folder()}/settings.json", *(f"{a}/managed-settings.json" for a in _MANAGED)]
    settled: dict[str, msgspec.Raw] = {}
    for path in files:
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig") as file:
            settled |= msgspec.json.decode(file.read(), type=_Settings).env

    def value(name: str) -> str:
        given = msgspec.json.decode(settled[name]) if name in settled else os.environ.get(name, "")
        return str(given).strip()

    for key, name in _CLOUDS.items():
        if value(f"CLAUDE_CODE_USE_{key}").lower() in ("1", "true", "yes", "on"):
            url = value(f"ANTHROPIC_{key.removeprefix('ANTHROPIC_')}_BASE_URL")
            return f"{name} at {_origin(url)}" if url else name
    url = value("ANTHROPIC_BASE_URL")
    return _origin(url) if url else "Anthropic"


def _origin(url: str) -> str:
    """Without a password, path or query, each of which may hold a secret."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme and parts.netloc:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return "the base URL that you set for `claude`"

"""Which server a command uses, and how: from its flags, or else the environment."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from replaybox.cli import _flags
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading

if TYPE_CHECKING:
    from replaybox.client import Client


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    # `meta` is shared with subcommands, so a flag may come before one or after it.
    if value:
        ctx.meta[f"replaybox.{option.name}"] = value


options = _flags.group(
    *(
        click.option(flag, expose_value=False, callback=_remember, **settings)  # type: ignore[arg-type]
        for flag, settings in {
            "--server": {
                "type": _flags.text,
                "metavar": "[tls://]HOST:PORT",
                "help": "Use a running server.  [default: $REPLAYBOX_SERVER]",
            },
            "--token-file": {
                "type": _flags.path,
                "metavar": "FILE",
                "help": "Read the server's token from here, not from $REPLAYBOX_TOKEN.",
            },
            "--ca-cert": {
                "type": _flags.path,
                "metavar": "FILE",
                "help": "Use TLS, and trust this certificate.  [default: $REPLAYBOX_CA_CERT]",
            },
            "--insecure": {"is_flag": True, "help": "Allow a token to travel without TLS."},
        }.items()
    )
)


@dataclass(frozen=True)
class Server:
    address: str  # empty for the embedded one
    token_file: Path | None
    ca_cert: Path | None
    insecure: bool

    def connect(self) -> "Client":
        from replaybox.client import Client  # slow to import, and some commands need none

        if not self.address:
            return Client()
        return Client(
            self.address, token=self._token(), ca_cert=self.ca_cert, insecure=self.insecure
        )

    def flags(self) -> list[str]:
        """Enough to reach it again, but for a token from the environment."""
        named = {"--server": self.address, "--token-file": self.token_file}
        named["--ca-cert"] = self.ca_cert
        words = [word for flag, value in named.items() if value for word in (flag, str(value))]
        return [*words, "--insecure"] if self.insecure else words

    def store(self) -> list[tuple[str, Path]]:
        """The embedded store, as an input that no result may overlap."""
        if self.address:
            return []
        from replaybox.settings import load_settings

        return [("replaybox's own store", load_settings().home)]

    def _token(self) -> str | None:
        if not self.token_file:
            return os.environ.get("REPLAYBOX_TOKEN")
        with reading("--token-file"):
            try:
                token = self.token_file.read_text("utf-8-sig", errors="replace").strip()
            except FileNotFoundError:  # not named, as it may be the token itself
                token = ""
        if not token:
            raise BadInputError("--token-file is missing or empty. Name a file with the token.")
        return token


def chosen(*, typed_only: bool = False) -> Server:
    given = click.get_current_context().meta
    usual = "" if typed_only else os.environ.get("REPLAYBOX_SERVER", "")
    address = (given.get("replaybox.server") or usual).strip()
    token_file, ca_cert = given.get("replaybox.token_file"), given.get("replaybox.ca_cert")
    if not address:
        if token_file or ca_cert:
            raise BadInputError("--token-file and --ca-cert are for a server. Add --server.")
        return Server("", None, None, insecure=False)
    if not ca_cert and (named := os.environ.get("REPLAYBOX_CA_CERT", "").strip()):
        ca_cert = _flags.path(named)
    return Server(address, token_file, ca_cert, "replaybox.insecure" in given)

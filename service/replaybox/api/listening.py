"""Where a server may listen, and with what protection."""

import ipaddress
import re
import ssl
from typing import NamedTuple

import grpc

from replaybox.core.errors import BadInputError
from replaybox.settings import Settings


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False  # a name may resolve to anything


def parse_address(listen: str) -> Address:
    match = re.fullmatch(r"(\[[^\]]+\]|[^:]*):([0-9]{1,5})", listen.strip())
    if not match or int(match[2]) > 65535:
        raise BadInputError(f"{listen!r} is not HOST:PORT. Write it like 127.0.0.1:7411.")
    host = "127.0.0.1" if match[1].lower() in ("", "localhost") else match[1].strip("[]")
    return Address(host, int(match[2]))


def cannot_listen(address: object) -> BadInputError:
    return BadInputError(
        f"Cannot listen on {address}: it is in use or not allowed. Choose another port.",
        reason="CANNOT_LISTEN",
    )


def require_protection(address: Address, *, tls: bool, tokens: bool) -> None:
    lacking = []
    if not tls:
        lacking.append("TLS (--tls-cert and --tls-key)")
    if not tokens:
        lacking.append("a token (`replaybox token create NAME`)")
    if lacking and not address.is_loopback:
        raise BadInputError(
            f"Refusing to listen on {address} without {' and '.join(lacking)}. Set that up, or "
            f"use 127.0.0.1:{address.port}, or accept the risk with --insecure.",
            reason="NOT_LOOPBACK",
        )


def tls_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key = settings.tls_cert, settings.tls_key
    if not cert and not key:
        return None
    if not cert or not key:
        raise _bad_tls("TLS needs both --tls-cert and --tls-key. Give both or neither.")
    try:
        pair = key.read_bytes(), cert.read_bytes()
        # gRPC would report a bad pair only as a port that cannot be bound.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise _bad_tls(
            f"{cert} and {key} are not a certificate and its own key. Give both in PEM, "
            "the key without a passphrase."
        ) from None
    except OSError as error:
        raise _bad_tls(
            f"Cannot read {error.filename}: {error.strerror}. The server's user must be able to."
        ) from None
    return grpc.ssl_server_credentials([pair])


def _bad_tls(message: str) -> BadInputError:
    return BadInputError(message, reason="BAD_SETTING")

"""Opens the channel to an address, with TLS where it is asked for."""

import ipaddress
import re
import ssl
from pathlib import Path

import grpc

from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # gRPC would send even loopback traffic to $http_proxy
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time allowed to connect
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # or a new client inherits another's backoff
    ("grpc.keepalive_time_ms", 360_000),  # servers refuse pings less than five minutes apart
]


def uses_tls(address: str, ca_cert: Path | None) -> bool:
    return address.startswith("tls://") or ca_cert is not None


def open_channel(address: str, ca_cert: Path | None) -> grpc.Channel:
    if address.startswith(("http://", "https://", "grpc://", "grpcs://")):
        raise BadInputError(
            f"Write the server's address as HOST:PORT or tls://HOST:PORT, not {address}.",
            reason="BAD_ADDRESS",
        )
    if not uses_tls(address, ca_cert):
        return grpc.insecure_channel(address, _OPTIONS)
    credentials = grpc.ssl_channel_credentials(_certificates(ca_cert) if ca_cert else None)
    return grpc.secure_channel(address.removeprefix("tls://").rstrip("/"), credentials, _OPTIONS)


def bearer(token: str, address: str, *, protected: bool) -> tuple[tuple[str, str], ...]:
    """The metadata that carries a token. No message here may quote it."""
    if not re.fullmatch(r"[!-~]{1,4096}", token := token.strip()):
        raise BadInputError(
            "The token is not one word of printable ASCII. Give only the token that "
            "`replaybox token create` printed.",
            reason="BAD_TOKEN",
        )
    if not protected and not _is_local(address):
        raise BadInputError(
            f"Refusing to send a token to {address} unencrypted. Use tls://{address} or "
            "--ca-cert; or --insecure, if the network itself is private.",
            reason="INSECURE_TOKEN",
        )
    return (("authorization", f"Bearer {token}"),)


def _is_local(address: str) -> bool:
    if re.match(r"unix(-abstract)?:", address):
        return True
    host = re.sub(r":\d+$", "", address).strip("[]")
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _certificates(path: Path) -> bytes:
    with reading(path):
        try:
            ssl.create_default_context(cafile=path)
        except ssl.SSLError:
            raise BadInputError(
                f"{path} holds no certificate in PEM form. Give the certificate of the authority "
                "that signed the server's, or the server's own if it is self-signed.",
                reason="BAD_CERTIFICATE",
            ) from None
        return path.read_bytes()

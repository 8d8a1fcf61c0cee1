"""Sizes as people type them."""

import re

_SIZE = r"(?i)([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)\s*(?:([kmgtpe])(i?))?b?"


def read_size(typed: str) -> int:
    """Bytes. `5GB` and `5g` count in thousands, and `5GiB` in 1,024s."""
    if not (match := re.fullmatch(_SIZE, typed.strip())):
        raise ValueError("Write it like 500MB or 1.5GiB")
    power = "kmgtpe".index(match[2].lower()) + 1 if match[2] else 0
    whole, _, fraction = match[1].replace("_", "").partition(".")
    unit: int = (1024 if match[3] else 1000) ** power
    scale: int = 10 ** len(fraction)
    return int(whole + fraction) * unit // scale

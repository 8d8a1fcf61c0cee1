"""Tells a file of secrets by its name. The recorder waits for this, so it imports little."""

import re

from replaybox.core.patterns import regex

DATA = r"json|ya?ml|toml|ini|conf|cfg|properties|txt|xml|csv|env"
_SECRET_NAME = regex(
    rf"""(?:^|/)(?:
        \.env(?:[._-][^/]*)? | [^/]+\.env | \.dev\.vars | id_(?:rsa|dsa|ecdsa|ed25519)(?:_\w+)?
        | [._]netrc | \.pgpass | \.pypirc | \.htpasswd | \.git-credentials | kubeconfig
        | [^/]+\.(?:key|p12|pfx|jks|keystore|ppk|kdbx|tfstate(?:\.backup)?)
        | (?:[^/]*[._-])?(?:creds?|credentials?|secrets?|passwords|service[_-]?account)
          (?:[._-][^/]*)?\.(?:{DATA})
        | \.?(?:creds|credentials|secrets?) | \.?token(?:\.json|\.txt)?
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_SAMPLE = regex(r"[._/-](?:example|sample|template|dist|defaults?|schema)\b[^/]*$", re.I)


def is_sample(path: str) -> bool:
    return bool(_SAMPLE.search(f"/{path}"))


def is_secret_file(path: str) -> bool:
    """Whether files of this name exist to hold secrets."""
    return bool(_SECRET_NAME.search(path)) and not is_sample(path)

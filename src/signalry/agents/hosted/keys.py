"""Finds the key that was given for a server. No key goes to any other."""

import os
import re
from urllib.parse import urlsplit

from signalry.core import SignalryError

_OPENAI = "https://api.openai.com/v1"


def find_key(url: str) -> tuple[str, str]:
    """The variable that this server's key is read from, and the key, which may be empty."""
    variable = key_variable(url)
    if variable not in os.environ and is_openais(url):
        variable = "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise SignalryError(f"{variable} holds a character that no key has; set it again")
    return variable, key


def key_variable(url: str) -> str:
    """The variable that holds the key for this server, and for no other.

    >>> key_variable("https://api.example.com/v1"), key_variable("http://gpu-1:8000/v1")
    ('SIGNALRY_KEY_HTTPS_API_EXAMPLE_COM', 'SIGNALRY_KEY_HTTP_GPU__1_8000')
    """
    scheme, host = urlsplit(url)[:2]
    spelled = re.sub(r"\W", "_", host.replace("_", "___").replace("-", "__"))
    return f"SIGNALRY_KEY_{scheme}_{spelled}".upper()


def is_openais(url: str) -> bool:
    """Whether this is the server that the OPENAI_ variables are for, by scheme, host and port."""
    meant = os.environ.get("OPENAI_BASE_URL") or _OPENAI
    return urlsplit(url)[:2] == urlsplit(meant.lower())[:2]

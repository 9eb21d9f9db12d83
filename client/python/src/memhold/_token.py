"""Makes, checks and reads bearer tokens, for `_client`, `_route` and `_agent`.

An error from here names where a token came from, and never shows the token.
"""

import codecs
import hashlib
import os
import secrets

from memhold._refusal import Unauthenticated

_FILE_BYTES = 4096


def generate() -> str:
    """Makes a token. Its prefix lets secret scanners recognise it."""
    return f"memhold_{secrets.token_hex(32)}"


def sha256(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def parse(text: str, origin: str) -> str:
    """Checks a token's text. An empty one is an error, so that a mistake never runs as admin."""
    token = text.lstrip("\ufeff").strip()
    if not token:
        raise Unauthenticated(f"{origin} is empty")
    if not all("!" <= letter <= "~" for letter in token):
        raise Unauthenticated(f"{origin} is not one word of ASCII")
    if os.path.isfile(token):
        hint = "it must hold the token itself; give a file as token_file"
        raise Unauthenticated(f"{origin} names a file", hint=hint)
    return token


def read(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except OSError as error:
        raise Unauthenticated(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _FILE_BYTES:
        raise Unauthenticated(f"{path} is too large to be a token")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return parse(data.decode("utf-16" if is_utf16 else "utf-8", "replace"), f"the token in {path}")

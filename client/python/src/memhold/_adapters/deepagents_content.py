"""Maps a deepagents file's bytes to a page's text, and back.

Text is stored as it is, so that people and other agents can read it. A page holds only text, so any
other file is stored in Base64 below a first line that says so. `docs/frameworks.md` gives the form.
"""

import base64
from contextlib import suppress

from deepagents.backends.protocol import FileData

_BASE64 = "memhold-base64\n"


def to_text(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not (text := content.decode()).startswith(_BASE64):
            return text
    return _BASE64 + base64.b64encode(content).decode()


def to_bytes(text: str) -> bytes:
    with suppress(ValueError):
        if text.startswith(_BASE64):
            return base64.b64decode(text.removeprefix(_BASE64), validate=True)
    return text.encode()


def file_data(text: str, *, as_base64: bool = False) -> FileData:
    content = to_bytes(text)
    with suppress(UnicodeDecodeError):
        if not as_base64:
            return FileData(content=content.decode(), encoding="utf-8")
    return FileData(content=base64.b64encode(content).decode(), encoding="base64")

"""Writes the code of an invitation, in the form that `memhold join` reads.

A code is the secret, the other fields as JSON in base64, and a checksum, with dots between.
"""

import base64
import json
import re

from memhold import _token

_CHECKSUM_DIGITS = 8
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def certificates(pem: bytes) -> str:
    """Keeps only the certificates, since the same file often holds a private key."""
    return "".join(f"{each.decode()}\n" for each in _CERTIFICATE.findall(pem))


def code(secret: str, agent: str, addresses: list[str], authority: str) -> str:
    fields = json.dumps({"agent": agent, "addresses": addresses, "authority": authority or None})
    body = f"{secret}.{base64.urlsafe_b64encode(fields.encode()).decode().rstrip('=')}"
    return f"{body}.{_token.sha256(body)[:_CHECKSUM_DIGITS]}"

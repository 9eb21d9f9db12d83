"""Writes and reads the code of an invitation, in the form that the command line does.

A code is the secret, the other fields as JSON in base64, and a checksum, with dots between.
"""

import base64
import json
import re
from contextlib import suppress

from memhold import _token
from memhold._profile import Profile
from memhold._refusal import Invalid

_CHECKSUM_DIGITS = 8
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def certificates(pem: bytes) -> str:
    """Keeps only the certificates, since the same file often holds a private key."""
    return "".join(f"{each.decode()}\n" for each in _CERTIFICATE.findall(pem))


def code(secret: str, agent: str, addresses: list[str], authority: str) -> str:
    fields = json.dumps({"agent": agent, "addresses": addresses, "authority": authority or None})
    body = f"{secret}.{base64.urlsafe_b64encode(fields.encode()).decode().rstrip('=')}"
    return f"{body}.{_token.sha256(body)[:_CHECKSUM_DIGITS]}"


def parse(text: str) -> Profile:
    """Reads a code as mail and chat leave it: wrapped over lines, or in quotes.

    The profile's token is the invitation's secret.
    """
    body, _, checksum = re.sub(r"[^A-Za-z0-9_.-]", "", text).rstrip(".").rpartition(".")
    secret, _, encoded = body.partition(".")
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if checksum == _token.sha256(body)[:_CHECKSUM_DIGITS]:
            fields = json.loads(base64.urlsafe_b64decode(f"{encoded}=="))
            return Profile.of({**fields, "token": secret}, "the code")
    message = "that is not an invitation's code, or a part of it is missing or changed"
    raise Invalid(message, hint="copy all that `memhold invite` printed")

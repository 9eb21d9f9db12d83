"""Makes a search's query of any text, which in a framework is often a user's whole message."""

import re

MOST_HITS = 1000
_QUERY_BYTES = 4096


def as_query(text: str) -> str:
    """Returns words that the daemon accepts, or nothing if the text has none."""
    # Quotes would demand that very phrase.
    words = re.sub('["“”]', " ", text).encode(errors="replace")
    if len(words) > _QUERY_BYTES:
        words = b" ".join(dict.fromkeys(words.split()))[:_QUERY_BYTES]
    return words.decode(errors="ignore").strip()

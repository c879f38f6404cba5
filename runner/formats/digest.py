"""Short names for cache entries and journal records."""

import hashlib


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:20]

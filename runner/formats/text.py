"""Text as people and programs save it: any common encoding and line end, perhaps with a terminal's colours."""

import re
from collections.abc import Iterable
from typing import Any

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|[()][A-Z0-9])")
_SPACES = re.compile("[\u00a0\u2002-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_SURROGATES = re.compile("[\ud800-\udfff]")
_TOKEN = re.compile(r"\b(?:(?:gh[pousr]_|github_pat_)\w{16,}|hf_[A-Za-z0-9]{30,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16})")
# The value of a variable or a flag that is named as a credential, and the password in a URL.
_CREDENTIAL = re.compile(
    r"""((?:(?:TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)=|-(?:token|secret|password|api-key)[= ])["']?)"""
    r"""\w[^\s"';&()`\\]{7,}+(?!\()|(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)"""
)
_SHORTEST_SECRET = 6  # anything shorter would also blank ordinary words


def decode(data: bytes) -> str:
    """The text of a user's file. The encodings are listed because an open guess reads `µs` as a Chinese character."""
    return str(from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best() or "")


def tidy(text: str) -> str:
    """One kind of line end and space, and nothing that a reader cannot see."""
    text = _ESCAPES.sub("", text).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = _SURROGATES.sub("\ufffd", _SPACES.sub(" ", text))
    return _INVISIBLE.sub("", text)


def tail(text: str, lines: int = 40, width: int = 300) -> str:
    return "\n".join(line[:width] for line in tidy(text[-lines * 2000 :]).strip().split("\n")[-lines:])


def redact(text: str, secrets: Iterable[str]) -> str:
    """Blank the given secrets, and whatever else has the form of one."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return _CREDENTIAL.sub(r"\1\2[secret]", _TOKEN.sub("[secret]", text))


def redact_document(document: Any, secrets: list[str]) -> Any:
    """Redact each string of a JSON document. Once it is serialized, escapes would hide a secret from the search."""
    if isinstance(document, dict):
        return {redact(key, secrets): redact_document(value, secrets) for key, value in document.items()}
    if isinstance(document, list):
        return [redact_document(item, secrets) for item in document]
    return redact(document, secrets) if isinstance(document, str) else document

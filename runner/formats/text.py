"""Text as people and programs save it: any form of Unicode and any line end, perhaps with a terminal's colours."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from runner.formats.problem import Problem

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|[()][A-Z0-9])")
_SPACES = re.compile("[\u00a0\u2002-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_SURROGATES = re.compile("[\ud800-\udfff]")
_TOKEN = re.compile(
    r"\b(?:ghs_[\w.-]{36,}(?<!\.)|(?:gh[pousr]_|github_pat_)\w{16,}|hf_[A-Za-z0-9]{30,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16})"
)
# A language model's code has many tokens that are no credentials.
_SECRET_NAME = (
    r"(?<![be]os_)(?<!pad_|unk_|sep_|cls_|max_|min_|per_|end_)(?<!mask_|stop_|next_)"
    r"(?:token|secret|passw(?:or)?d|passphrase|(?<=\w_)pwd|credentials?|(?:api|access|secret|private|auth)[_-]?key)"
)
# The value after such a name, unless it is a number or a piece of code; and what a URL has before its `@`.
_CREDENTIAL = re.compile(
    rf"""(?i)((?:{_SECRET_NAME}(?:=|["']?: ?(?=["'])| = (?=["']))|(?<!\S)-[\w-]{{0,40}}?{_SECRET_NAME} +)["']?"""
    r"""|authorization: *(?:bearer|basic|token) +)"""
    r"""(?!\d+\b(?!\S)|[a-z_]+\.[a-z_.]+\b(?![\w-]))\w[^\s"';&()`\\]{7,}+(?![(\[])"""
    r"""|(://[^\s/:@]{0,100}:)[^\s/]{1,200}(?=@)|(https?://)[^\s/:@]{16,200}(?=@)"""
)
_SHORTEST_SECRET = 6  # anything shorter would also blank ordinary words


def decode(data: bytes, name: object) -> str:
    """The text of a user's file, which `name` stands for in a message. It may be in any form of Unicode.

    Older encodings are refused, since they take nearly any bytes and so would garble UTF-8 that has a stray one.
    """
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        offset = error.start + len(data) - len(error.object)  # the codec does not count a byte order mark
        raise Problem("not_text", name=name, offset=offset, byte=f"0x{data[offset]:02x}") from None


def secrets_among(variables: Mapping[str, str]) -> list[str]:
    """The values of those that are named as credentials."""
    named = (value for name, value in variables.items() if re.search(f"(?i){_SECRET_NAME}$", name))
    return [value for value in named if len(value) >= 2 * _SHORTEST_SECRET]


def secrets_in(command: str) -> list[str]:
    """The values that a command gives to flags and variables that are named as credentials. It may print them."""
    values = (found[0][len(found[1]) :] for found in _CREDENTIAL.finditer(command) if found[1])
    return [value for value in values if len(value) >= 2 * _SHORTEST_SECRET]


def tidy(text: str) -> str:
    """One kind of line end and space, and nothing that a reader cannot see."""
    text = _ESCAPES.sub("", text).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = _SURROGATES.sub("\ufffd", _SPACES.sub(" ", text))
    return _INVISIBLE.sub("", text)


def tail(text: str, lines: int = 40, width: int = 300) -> str:
    return "\n".join(line[:width] for line in tidy(text[-lines * 2000 :]).strip().split("\n")[-lines:])


def without_login(location: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", location)


def redact(text: str, secrets: Iterable[str]) -> str:
    """Blank the given secrets, and whatever else has the form of one."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return _CREDENTIAL.sub(r"\1\2\3[secret]", _TOKEN.sub("[secret]", text))


def redact_document(document: Any, secrets: list[str]) -> Any:
    """Redact each string of a JSON document. Once it is serialized, escapes would hide a secret from the search."""
    if isinstance(document, dict):
        return {redact(key, secrets): redact_document(value, secrets) for key, value in document.items()}
    if isinstance(document, list):
        return [redact_document(item, secrets) for item in document]
    return redact(document, secrets) if isinstance(document, str) else document

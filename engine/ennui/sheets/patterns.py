"""Patterns of paths, which have glob's wildcards and named fields, as in "sub-{participant}/*.tsv".

A field matches within one part of a path, and takes as few characters as it can.
"""

import re
from pathlib import Path

from ennui.errors import BadInput

_FIELD = r"\{(\w[\w ]*)\}"
_TOKEN = re.compile(rf"{_FIELD}|(?<![^/])\*\*(?:/|$)|\[!?.[^\]]*\]|.", re.DOTALL)


def as_glob(pattern: Path) -> str:
    """Put a wildcard in place of each field."""
    return re.sub(_FIELD, "?*", str(pattern))


def fields_of(pattern: Path, match: Path) -> dict[str, str]:
    """Give the text of each field in a path that `as_glob(pattern)` matches."""
    names: list[str] = []
    pieces = []
    for token in _TOKEN.finditer(pattern.as_posix()):
        name = token[1]
        if name is None:
            pieces.append(_as_regex(token[0]))
        elif name in names:
            pieces.append(f"(?:\\{names.index(name) + 1})")
        else:
            names.append(name)
            pieces.append("([^/]+?)")
    if not names:
        return {}
    # Some file systems ignore case, and glob then does too.
    found = re.fullmatch("".join(pieces), match.as_posix(), re.IGNORECASE)
    if not found:
        raise BadInput(f"{match} has different texts where {pattern} repeats a name.")
    return dict(zip(names, found.groups(), strict=True))


def _as_regex(token: str) -> str:
    """Translate a wildcard or a character. Glob has already checked a set such as [0-9]."""
    if token == "**/":
        return "(?:[^/]+/)*"
    if token == "**":
        return ".*"
    if token == "*":
        return "[^/]*"
    if token == "?" or len(token) > 1:
        return "[^/]"
    return re.escape(token)

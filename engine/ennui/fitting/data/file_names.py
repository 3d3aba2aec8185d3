"""Whether the paths of several files show that some of them belong to one person.

Files without a participant column are one participant each. A person's three sessions would then
count as three people, which makes a group's standard errors too small.
"""

import json
import re
from collections.abc import Hashable, Sequence
from pathlib import Path

from ennui.errors import BadInput
from ennui.sheets.folders import common_folder

_WORD_START = "(?<![a-z])"
_PERSON_WORD = "participant|subject|subj|sub|sbj|ppt|pp|vp|id"
_SESSION = rf"{_WORD_START}(?:(?:session|sess|ses|visit|day|run|block)[-_ ]?\d+|ses-[a-z0-9]+)"
_DATE_AND_TIME = r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?:[_ T]\d\d[h:.-]\d\d[-.:\d]*)?(?!\d)"
# In each of these, the group is the text that names the person.
_PERSON_IDS = (
    rf"{_WORD_START}(?:sub-|(?:{_PERSON_WORD})[-_ ]?(?=\d))([a-z0-9]+?)(?={_SESSION}|[^a-z0-9]|$)",
    r"(?<![a-z0-9])[sp](\d+)",
)
_BESIDE_A_SESSION = rf"([^/]+?)[-_ /]{_SESSION}", rf"{_SESSION}[-_ /]([^/]+)"
_GENERAL_OFFER = ', with {participant} in the pattern, as in data = "raw/{participant}/*.csv"'


def refuse_shared_people(files: Sequence[Path], folder: Path) -> None:
    """Refuse files that would each be a participant, unless their paths name different people.

    `folder` is the one from which the fit's paths are taken.
    """
    top = common_folder(files)
    names = [path.relative_to(top).with_suffix("").as_posix() for path in files]
    pair = _two_of_one_person(names)
    if pair is None:
        return
    first, second = pair

    offer = _GENERAL_OFFER
    shown_top = top.relative_to(folder) if top.is_relative_to(folder) else top
    for form in (*_PERSON_IDS, *_BESIDE_A_SESSION):
        matches = [match for name in names if (match := re.search(form, name, re.IGNORECASE))]
        if len(matches) == len(names) and matches[first][1] == matches[second][1]:
            patterns = [
                (shown_top / (_with_fields(match) + path.suffix)).as_posix()
                for match, path in zip(matches, files, strict=True)
            ]
            offer = _offer(patterns)
            break
    raise BadInput(
        f"{files[first].relative_to(top)} and {files[second].relative_to(top)} may be one "
        "person's, but without a participant column each file would count as a person. Take the "
        f"person from the path{offer}. If each file is a different person, add "
        "participant = false under [columns]."
    )


def _two_of_one_person(names: list[str]) -> tuple[int, int] | None:
    """Find the positions of two paths that may be one person's.

    An id such as sub-01 or s01 decides. Without one, some word of the paths that is no session or
    date must differ in all of them.
    """
    for form in _PERSON_IDS:
        matches = [re.search(form, name, re.IGNORECASE) for name in names]
        ids = [match[1] if match else position for position, match in enumerate(matches)]
        if (pair := _first_repeat(ids)) or all(matches):
            return pair
    words = [
        tuple(re.findall(r"[^-_ /]+", re.sub(f"{_SESSION}|{_DATE_AND_TIME}", "", name, flags=re.I)))
        for name in names
    ]
    if len(set(map(len, words))) > 1 or _first_repeat(words):
        return _first_repeat(words)
    varying = [column for column in zip(*words, strict=True) if len(set(column)) > 1]
    repeats = [_first_repeat(column) for column in varying]
    return repeats[0] if repeats and all(repeats) else None


def _first_repeat(labels: Sequence[Hashable]) -> tuple[int, int] | None:
    """Find the two positions of the first label that repeats, if any does."""
    first_of: dict[Hashable, int] = {}
    for position, label in enumerate(labels):
        if first_of.setdefault(label, position) != position:
            return first_of[label], position
    return None


def _with_fields(person: re.Match[str]) -> str:
    """Put fields in place of the person and of the sessions in the path that was searched."""

    def as_field(session: re.Match[str]) -> str:
        word = re.split(r"(?<=[-_ ])|(?=\d)", session[0])[0]
        field = next((name for name in ("run", "block") if name in word.lower()), "session")
        return f"{word}{{{field}}}"

    name = person.string
    name = name[: person.start(1)] + "{participant}" + name[person.end(1) :]
    return re.sub(_SESSION, as_field, name, flags=re.IGNORECASE)


def _offer(patterns: list[str]) -> str:
    """Offer one pattern for all the files, with a wildcard wherever their own patterns differ."""
    words = [re.split(r"([-_ ./]|\{\w+\})", pattern) for pattern in patterns]
    separators = {tuple(each[1::2]) for each in words}
    if len(separators) > 1:
        return _GENERAL_OFFER
    merged = [each[0] if len(set(each)) == 1 else "*" for each in zip(*words, strict=True)]
    return f", with data = {json.dumps(''.join(merged), ensure_ascii=False)}"

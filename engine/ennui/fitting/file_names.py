"""Whether the paths of several files show that some of them belong to one person.

Files without a participant column are one participant each. A person's three sessions would then
count as three people, which makes a group's standard errors too small.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ennui.errors import BadInput
from ennui.sheets.folders import common_folder

_WORD_START = "(?<![a-z])"
_PERSON_WORD = "participant|subject|subj|sub|sbj|ppt|pp|vp|id"
_SESSION = rf"{_WORD_START}(?:(?:session|sess|ses|visit|day|run|block)[-_ ]?\d+|ses-[a-z0-9]+)"
# Each of these is tried in turn. Its group is the text that names the person.
_NAMED_PERSON = (  # sub-kiwi, or subject01
    rf"{_WORD_START}(?:sub-|(?:{_PERSON_WORD})[-_ ]?(?=\d))([a-z0-9]+?)(?={_SESSION}|[^a-z0-9]|$)"
)
_LIKELY_PERSONS = (
    rf"([^/]+?)[-_ /]{_SESSION}",  # kiwi_day1, or kiwi/day1
    rf"{_SESSION}[-_ /]([^/]+)",  # day1_kiwi, or day1/kiwi
    r"(?<![a-z0-9])[sp](\d+)",  # s01_morning
)


def refuse_shared_people(files: Sequence[Path], folder: Path) -> None:
    """Refuse files that would each be a participant, if several seem to be one person's.

    `folder` is the one from which the fit's paths are taken.
    """
    top = common_folder(files)
    names = [path.relative_to(top).with_suffix("").as_posix() for path in files]
    for form in (_NAMED_PERSON, *_LIKELY_PERSONS):
        matches = [match for name in names if (match := re.search(form, name, re.IGNORECASE))]
        people = [match[1] for match in matches]
        # A text that all the paths share may well name the task.
        is_a_name = form == _NAMED_PERSON or len(set(people)) > 1
        if len(matches) < len(files) or not is_a_name:
            continue
        if len(set(people)) == len(files):
            return
        first, second = _two_with_one_label(people)
        shown_top = top.relative_to(folder) if top.is_relative_to(folder) else top
        patterns = [
            (shown_top / (_with_fields(match) + path.suffix)).as_posix()
            for match, path in zip(matches, files, strict=True)
        ]
        raise BadInput(
            f"{files[first].relative_to(top)} and {files[second].relative_to(top)} seem to be one "
            "person's, but without a participant column each file would count as a person. Take "
            f"the person from the path{_offer(patterns)}. If each file is a different person, add "
            "participant = false under [columns]."
        )


def _two_with_one_label(labels: list[str]) -> tuple[int, int]:
    """Find the positions of the first label that repeats."""
    second = next(index for index, label in enumerate(labels) if label in labels[:index])
    return labels.index(labels[second]), second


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
        return ', with {participant} in the pattern, as in data = "raw/sub-{participant}/**/*.csv"'
    merged = [each[0] if len(set(each)) == 1 else "*" for each in zip(*words, strict=True)]
    return f", with data = {json.dumps(''.join(merged), ensure_ascii=False)}"

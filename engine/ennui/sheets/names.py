"""The names that labs usually give to the columns of their data."""

import re
import unicodedata
from collections.abc import Iterable

from ennui.errors import bare

PARTICIPANT = "participant"
_NUMBER = "id|no|nr|nb|n|num|number|idx|index|code|count|counter|this(rep|trial)?n|inblock|ingame"
_PERSON = "participant|subject|subj|sub|sbj|ppt|pp|vp|person|animal|mouse|rat"
_OWN_ID = f"({_PERSON})s?({_NUMBER})?|s?ids?"
_USUAL = {
    PARTICIPANT: f"{_OWN_ID}|({_PERSON})(name|label|privateid|publicid)"
    "|[pu]id|worker|(user|worker|response|prolificp?)id",
    "block": f"(block|blk|game|session|sess|run|round)s?({_NUMBER}|name|label)?",
    "forced": "(is)?forced(choice|trial)?s?|instructed",
}


def is_usual_name(header: str, role: str) -> bool:
    """Whether a header is a usual name for a role, as `subjID` is for the participant."""
    pattern = _USUAL.get(role, f"{re.escape(bare(role))}s?({_NUMBER})?")
    prefix = "" if role == PARTICIPANT else "(i|current|this)?"
    return bool(re.fullmatch(f"{prefix}({pattern})", bare(header)))


def is_labs_own_id(header: str) -> bool:
    """Whether a header names the id that a lab gave someone, and not their name or account."""
    return bool(re.fullmatch(_OWN_ID, bare(header)))


def near_miss(given: str, known: Iterable[str]) -> str | None:
    """The known name that `given` is one slip of the keyboard from, or the Greek letter of."""
    typed = bare(re.sub(r"\(.*\)|\[.*\]", "", given))
    if len(typed) == 1:
        typed = unicodedata.name(typed, "").removeprefix("GREEK SMALL LETTER ").lower()
    for name in known:
        short, long = sorted((typed, bare(name)), key=len)
        at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
        swapped = long[:at] + long[at : at + 2][::-1] + long[at + 2 :]
        slips = (
            long,
            long[:at] + long[at + 1 :],
            swapped,
            long[:at] + short[at : at + 1] + long[at + 1 :],
        )
        if len(short) > 2 and short in slips:
            return name
    return None

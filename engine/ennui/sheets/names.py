"""What a header may mean: the names that labs usually give their columns, and mistyped names."""

import re
import unicodedata
from collections.abc import Iterable

from ennui.errors import bare

PARTICIPANT = "participant"
PERSON = "person"  # who may be several participants, such as one for each session

# These patterns match bare headers, so "subjid" stands for subjID and Subj_Id too.
_NUMBER = "id|no|nr|nb|n|num|number|idx|index|code|count|counter|this(rep|trial)?n|inblock|ingame"
_PERSON = "participant|subject|subj|sub|sbj|ppt|pp|vp|person|animal|mouse|rat"
_LABS_OWN_ID = f"({_PERSON})s?({_NUMBER})?|s?ids?"
_NAME_OR_ACCOUNT = (
    f"({_PERSON})(name|label|privateid|publicid)|[pu]id|worker|(user|worker|response|prolificp?)id"
)
_USUAL_NAMES = {
    PARTICIPANT: f"{_LABS_OWN_ID}|{_NAME_OR_ACCOUNT}",
    "block": f"(block|blk|game|session|sess|run|round)s?({_NUMBER}|name|label)?",
    "group": "site|lab|cent(er|re)|country|school|cohort|group|sample|study|exp(eriment)?|dataset",
    "forced": "(is)?forced(choice|trial)?s?|instructed",
}


def is_usual_name(header: str, role: str) -> bool:
    """Say whether a header is a usual name for a role, as `subjID` is for the participant."""
    if role in _USUAL_NAMES:
        pattern = _USUAL_NAMES[role]
    else:
        pattern = f"{re.escape(bare(role))}s?({_NUMBER})?"  # as in trial_num
    if role != PARTICIPANT:
        pattern = f"(i|current|this)?({pattern})"  # as in iBlock
    return bool(re.fullmatch(pattern, bare(header)))


def is_labs_own_id(header: str) -> bool:
    """Say whether a header names the id that a lab gave someone, and not their name or account."""
    return bool(re.fullmatch(_LABS_OWN_ID, bare(header)))


def near_miss(header: str, names: Iterable[str]) -> str | None:
    """Find the name that a header is one typo from, or is the Greek letter of.

    Anything in brackets, such as a unit, is ignored.
    """
    typed = bare(re.sub(r"\(.*\)|\[.*\]", "", header))
    if len(typed) == 1:
        typed = unicodedata.name(typed, "").removeprefix("GREEK SMALL LETTER ").lower()
    for name in names:
        if _within_one_typo(typed, bare(name)):
            return name
    return None


def _within_one_typo(first: str, second: str) -> bool:
    """Say whether two words differ by at most one letter, or by two neighbours that are swapped."""
    short, long = sorted((first, second), key=len)
    if len(short) <= 2:  # such a word is near too many others
        return False
    agreeing = 0
    while agreeing < len(short) and short[agreeing] == long[agreeing]:
        agreeing += 1
    short_rest = short[agreeing:]
    long_rest = long[agreeing:]
    is_dropped = short_rest == long_rest[1:]  # true of equal words too
    is_replaced = short_rest[1:] == long_rest[1:]
    is_swapped = short_rest == long_rest[:2][::-1] + long_rest[2:]
    return is_dropped or is_replaced or is_swapped

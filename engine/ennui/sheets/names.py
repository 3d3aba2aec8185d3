"""The names that labs usually give to the columns of their data."""

import re

from ennui.errors import bare

PARTICIPANT = "participant"
_RECRUITERS = "userid|workerid|prolificp?id"
_STEMS = {
    PARTICIPANT: f"participant|subject|subj|sub|sbj|ppt|pp|person|animal|[psu]?id|{_RECRUITERS}",
    "block": "block|blk|game|session|sess|run|round",
    "trial": "trial",
    "forced": "(is)?forced(choice|trial)?|instructed",
}
_ENDINGS = "id|no|nr|nb|n|num|number|idx|index|code|count|counter|thisn|inblock|ingame"


def is_usual_name(header: str, role: str) -> bool:
    """Whether a header is a usual name for a role, as `subjID` is for the participant."""
    stems = _STEMS.get(role, re.escape(bare(role)))
    return bool(re.fullmatch(f"({stems})s?({_ENDINGS})?", bare(header)))


def is_recruiters_id(header: str) -> bool:
    """Whether a header names a person's account with a platform, which may identify them."""
    return bool(re.match(_RECRUITERS, bare(header)))

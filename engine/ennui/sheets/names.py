"""What a header may mean: the names that labs usually give their columns."""

import re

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

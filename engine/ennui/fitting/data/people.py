"""Which participants are one person, where several columns make up a participant.

["site", "id"] tells people apart. ["id", "session"] splits each person into sessions, which are
fitted separately but must not be counted as so many people. ["id", "half"] would start the agent
anew in the middle of a task, which invents a change where there is none.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ennui.arrays import Array
from ennui.errors import BadInput
from ennui.sheets.names import PARTICIPANT, is_usual_name
from ennui.sheets.sheet import object_array

Labels = Mapping[str, Array]
"""Each participant's label in each of the columns that make one up, by header."""


class Trials(NamedTuple):
    """The codes of each row's participant and block, and its trial number if there are any."""

    participant: Array
    block: Array
    number: Array | None


def find_people(labels: Labels, trials: Trials, stated: Sequence[str] | None) -> Array | None:
    """Name each participant's person, or give None if they are all different people.

    `stated` are the headers that tell people apart, if [columns] gives them as `person`.
    """
    if stated is None:
        stated = [header for header in labels if not _splits_people(header, labels, trials)]
    if not stated or not set(stated) <= set(labels):
        raise BadInput("[columns] person must name some of the columns that participant lists.")
    person_of = joined_labels(labels, stated)
    if len(set(person_of)) == len(person_of):
        return None
    if _cuts_a_block(pd.factorize(person_of)[0], trials):
        splitting = [header for header in labels if header not in stated]
        raise BadInput(_advice_on_a_cut(splitting, list(labels)))
    return person_of


def joined_labels(labels: Labels, headers: Iterable[str]) -> Array:
    """Join each group's labels in these columns, as in "york/3"."""
    rows = zip(*(labels[header] for header in headers), strict=True)
    return object_array(["/".join(map(str, row)) for row in rows])


def _id_header(labels: Labels) -> str:
    """Find the column of ids: the first with a usual name, or else that with the most labels."""
    named = [header for header in labels if is_usual_name(header, PARTICIPANT)]
    return named[0] if named else max(labels, key=lambda header: len(set(labels[header])))


def _splits_people(header: str, labels: Labels, trials: Trials) -> bool:
    """Tell whether a column divides each person's trials, and does not tell people apart.

    The trial numbers settle that if they go on across it. Otherwise its name does, or its place.
    One that comes before the id, with all the same ids under each of its labels, is ambiguous.
    """
    id_header = _id_header(labels)
    if header == id_header:
        return False
    others = [each for each in labels if each != header]
    merged, distinct = pd.factorize(joined_labels(labels, others))
    if len(distinct) == len(merged):  # it changes nothing
        return False
    if trials.number is not None:
        places = pd.DataFrame({"who": merged[trials.participant], "block": trials.block})
        if not places.assign(number=trials.number).duplicated().any():
            return True
    if is_usual_name(header, "block"):
        return True
    if is_usual_name(header, "group"):
        return False
    headers = list(labels)
    if headers.index(header) > headers.index(id_header):
        return True
    if len(distinct) * len(set(labels[header])) == len(merged):
        raise BadInput(
            f"every {id_header} comes under every {header}. Under [columns], add person = "
            f"{json.dumps(others, ensure_ascii=False)} if those are the same people, or person = "
            f"{json.dumps(headers, ensure_ascii=False)} if they are not."
        )
    return False


def _cuts_a_block(person_of: Array, trials: Trials) -> bool:
    """Tell whether one block of one person is shared among several participants."""
    rows = pd.DataFrame(
        {
            "person": person_of[trials.participant],
            "block": trials.block,
            "participant": trials.participant,
        }
    )
    if trials.number is None:  # a block is then a stretch of a person's rows with one label
        changes = rows.groupby("person").diff().dropna() != 0
        return bool((changes["participant"] & ~changes["block"]).any())
    # Where a block's trial numbers repeat, its label stands for several blocks.
    rows["repeats"] = rows[["person", "block"]].assign(number=trials.number).duplicated()
    by_block = rows.groupby(["person", "block"])
    is_shared = by_block["participant"].nunique() > 1
    return bool(np.any(is_shared & ~by_block["repeats"].any()))


def _advice_on_a_cut(splitting: list[str], headers: list[str]) -> str:
    listed = json.dumps(splitting, ensure_ascii=False)
    return (
        f"{' and '.join(splitting)} changes within a block, so as a part of participant it would "
        "make the agent forget all that it had learned there. To ask whether a parameter differs, "
        f"take it out of participant, and add effects = {listed}. If the "
        f"task did begin anew, add it to block. If these are different people, add person = "
        f"{json.dumps(headers, ensure_ascii=False)} under [columns]."
    )

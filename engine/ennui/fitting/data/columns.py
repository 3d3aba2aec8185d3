"""Which column of people's data fills each role, such as participant, choice or reward.

A *role* is a column as the model knows it, and a *header* is what the file calls it. They are the
same unless the fit file's [columns] says otherwise, as in `participant = "subjID"`.
"""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ennui.declare.likelihood import Likelihood
from ennui.errors import BadInput, bare, suggestion
from ennui.sheets import Sheet
from ennui.sheets.names import PARTICIPANT, PERSON, is_usual_name

BLOCK = "block"
TRIAL = "trial"
CHOICE = "choice"
FORCED = "forced"
EFFECT = "effect of "
"""Begins the role of a column that an effect names."""
MISSING_COLUMN_ADVICE = "Name the file's column under [columns]."
WHERE_ADVICE = (
    "If the rows are of several kinds, keep the trials with a line such as "
    'where = { screen = "choice" }.'
)

LABEL_ROLES = (PARTICIPANT, BLOCK)  # each may be made of several columns


def response_role(likelihood: Likelihood) -> str:
    """Name the role that a likelihood scores: the choice, or a number of its own."""
    return likelihood.response.name if likelihood.response else CHOICE


class Roles:
    """The columns that the models want from a CSV of choices, and what [columns] calls them.

    Attributes
    ----------
    names
        Every role that one of the models has.
    optional
        Those that a file may lack, such as forced.
    placing
        Those that say where a row belongs: participant, block and trial, or a model's own.
    outcomes
        Those that a trial's choice decides, itself included.
    given
        The headers that [columns] gives, by role. A role that it sets to false has none.
    parameters, by_option
        The roles among those that are a parameter's key; and that have a column for each option.
    effects
        The names of the columns that effects may need. The file need not have them all.
    person
        Those of the participant's columns that tell people apart, if [columns] says.
    """

    def __init__(
        self,
        likelihoods: Iterable[Likelihood],
        columns: Any,
        is_parameter: Callable[[str], bool],
        effects: Iterable[str] = (),
    ) -> None:
        names = [PARTICIPANT]
        optional = [PARTICIPANT]
        placing = [PARTICIPANT]
        numeric = []
        by_option = []
        self.outcomes: list[str] = []
        for likelihood in likelihoods:
            own = [column.name for column in likelihood.columns]
            if not likelihood.read:  # it takes trials, in the usual form
                names += [BLOCK, TRIAL, response_role(likelihood), FORCED]
                optional += [BLOCK, TRIAL, FORCED]
                placing += [BLOCK, TRIAL]
                numeric += [TRIAL, *own]
            names += own
            self.outcomes.append(response_role(likelihood))
            self.outcomes += [column.name for column in likelihood.columns if column.is_outcome]
            optional += likelihood.optional
            placing += likelihood.placing
            by_option += [column.name for column in likelihood.by_option]
        self.names = list(dict.fromkeys(names))
        self.optional = list(dict.fromkeys(optional))
        self.placing = list(dict.fromkeys(placing))
        self.effects = list(dict.fromkeys(effects))

        if not isinstance(columns, Mapping | None):
            raise BadInput("columns must map the model's names to the file's.")
        columns = columns or {}
        others = [role for role in columns if role not in self.names]
        self.by_option = [role for role in others if role in by_option]
        self.parameters = [role for role in others if is_parameter(str(role))]
        for role in others:
            if role not in (*self.by_option, *self.parameters, PERSON):
                hint = suggestion(role, [*self.names, *by_option])
                raise BadInput(f'[columns] "{role}" is no column or parameter of the model. {hint}')
        self.names += self.by_option + self.parameters
        numeric += self.by_option + self.parameters
        self.given = {role: self._checked_headers(role, each) for role, each in columns.items()}
        self.person = self.given.pop(PERSON, None) if PERSON in others else None

        textual = [role for role in self.names if role not in numeric or role in LABEL_ROLES]
        self._given_headers = self._bare_headers(self.given) | self._bare_headers(self.effects)
        self._wanted_headers = self._given_headers | {bare(role) for role in self.names}
        self._numeric_headers = self._bare_headers(numeric) - self._bare_headers(textual)

    def _checked_headers(self, role: str, given: Any) -> list[str]:
        """Check one line of [columns], and list the headers that it gives."""
        if given is False and role in self.optional:
            return []
        is_list = isinstance(given, list | tuple)
        takes_list = role in (*LABEL_ROLES, PERSON, *self.by_option)
        headers = list(given) if is_list and takes_list else [given]
        if not all(isinstance(header, str) for header in headers):
            raise BadInput(f"[columns] {role} must be the name of a column, not {given!r}.")
        return headers

    def _bare_headers(self, roles: Iterable[str]) -> set[str]:
        """Give the headers to expect for these roles, without their case or punctuation."""
        headers = []
        for role in roles:
            headers += self.given.get(role, [role])
        return {bare(header) for header in headers}

    def is_given(self, header: str) -> bool:
        """Say whether [columns] names this header."""
        return bare(header) in self._given_headers

    def is_wanted(self, header: str) -> bool:
        """Say whether this header is a role's own name, or one that [columns] gives."""
        return bare(header) in self._wanted_headers

    def is_numeric(self, header: str) -> bool:
        """Say whether this header's column is wanted only as numbers."""
        return bare(header) in self._numeric_headers

    def find_headers(self, sheet: Sheet, sessions: Sequence[str] = ()) -> dict[str, list[str]]:
        """Find the headers of each role that the sheet fills, and refuse it if it is ambiguous.

        `sessions` are columns from the file's path, such as {session} and {run}. They separate
        blocks, unless they fill a role or [columns] gives the block.
        """
        found = {}
        for role in self.names:
            if role in self.given:
                headers = [sheet.require(header) for header in self.given[role]]
            else:
                headers = self._find_by_own_name(role, sheet)
            if headers:
                found[role] = headers
        unused = unused_headers(sheet, found)
        for role in self.optional:
            if role not in found and role not in self.given:
                _refuse_usual_names(
                    role, [header for header in unused if header not in sessions], sheet
                )
        sessions = [header for header in sessions if header in unused]
        if sessions and BLOCK in self.names and BLOCK not in self.given:
            found[BLOCK] = [*sessions, *found.get(BLOCK, [])]
        for name in self.effects:
            if header := sheet.find(name):
                found[EFFECT + name] = [header]
            elif len(found.get(name, [])) == 1:  # it is the name of a role
                found[EFFECT + name] = found[name]
        return found

    def describes_trials(self, role: str) -> bool:
        """Say whether a role is known before the participant responds, as a trial's number is."""
        of_the_design = (*self.placing, *self.optional, *self.parameters, *self.by_option)
        return role in of_the_design or role.startswith(EFFECT)

    def _find_by_own_name(self, role: str, sheet: Sheet) -> list[str]:
        """Find the column that is named after a role of which [columns] says nothing."""
        header = sheet.find(role)
        if not header:
            return []
        # E-Prime's Block may count the trials. Given as the trial, it is no block.
        other_roles = [other for other in self.given if other != PARTICIPANT]
        if role in self.optional and bare(header) in self._bare_headers(other_roles):
            return []
        return [header]


def unused_headers(sheet: Sheet, headers: Mapping[str, list[str]]) -> list[str]:
    """List the sheet's headers that fill no role."""
    used = set(itertools.chain.from_iterable(headers.values()))
    return [header for header in sheet.columns if header not in used]


def how_to_settle(role: str, header: str) -> str:
    """Offer the two lines of [columns] that say whether or not a column fills a role."""
    quoted = json.dumps(header, ensure_ascii=False)
    return (
        f"Under [columns], add {role} = {quoted} if that is the {role}, or {role} = false if "
        "there is none."
    )


def _refuse_usual_names(role: str, unused: list[str], sheet: Sheet) -> None:
    """Refuse an unused column that has a usual name for an unfilled role, such as `subjID`.

    Of several, as PsychoPy writes for each loop, the message offers the one that suits best.
    """
    usual = [header for header in unused if is_usual_name(header, role)]
    if not usual or not len(sheet):
        return
    header = max(usual, key=lambda header: _suitability(sheet, header, role))
    advice = how_to_settle(role, header)
    _, varies = _suitability(sheet, header, role)
    if role == TRIAL and not varies and len(sheet) > 1:
        advice = "It does not count the trials, so add trial = false under [columns]."
    raise BadInput(f'has the column "{header}", and none named "{role}". {advice}')


def _suitability(sheet: Sheet, header: str, role: str) -> tuple[int, bool]:
    """Count the rows in which a trial's number rises by one, and say whether the column varies."""
    texts = sheet.cells(header)[~sheet.lacks_label(header)]
    steps = np.diff(pd.to_numeric(texts, errors="coerce")) if role == TRIAL else np.zeros(0)
    return int((steps == 1).sum()), len(set(texts)) > 1

"""How a model declares that it can be fitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ennui.arrays import Array
from ennui.declare.output import Output
from ennui.declare.parameter import Columns, Faults, no_faults

OPTION = "option"
"""The dimension of a value that a likelihood gives for each option of a choice."""


@dataclass(frozen=True)
class Column:
    """A column of numbers in a participant's data. It may be empty only in a missed trial.

    Parameters
    ----------
    name, description
        The field of `data` that it becomes, and what it holds.
    is_outcome
        The trial's choice decides it, as it does a reward. It is then refused in effects.
    """

    name: str
    description: str = ""
    is_outcome: bool = False


class Observed(NamedTuple):
    """One participant's data, ready for a likelihood's kernel."""

    rows: Array  # where each record stands in the user's table
    data: Array  # a record for each trial, in the order of time
    context: Any = None  # whatever else the model's own reader gives its kernel, such as the mazes
    option_count: int = 0
    # These have a row for each trial too.
    by_option: Mapping[str, Array] = {}  # those of the likelihood's `by_option` that were given
    parameters: Mapping[str, Array] = {}  # the parameters that columns of the data give
    covariates: Array | None = None  # x of each term of a hierarchy, if it has effects


@dataclass(frozen=True, kw_only=True, eq=False)
class Likelihood:
    """How a model follows a participant's choices.

    Parameters
    ----------
    kernel
        Fills `log_likelihood`, by run and trial, from `runs` and `data`. If it takes `simulating`,
        it can also write choices of its own into `data`. If it takes `phases` and `phase_of` in
        place of `runs`, its parameters may change from trial to trial.
    columns
        The data's columns besides participant, block, trial, choice and forced.
    response
        A column whose number is scored in place of a choice. It may be empty in any trial.
    options
        The number of options, or the dimension of a list parameter that has an entry for each.
    values
        What else the kernel fills for each trial, for `ennui.follow`. Each has its declared
        dimensions after the run and the trial. "option" needs no declaration.
    smooth
        False if the likelihood has jumps, so that its search cannot use gradients.
    check
        As a model's, for settings that have no likelihood.
    read, total, behaviour
        In place of the usual ways to read the table, to sum the scored trials, and to measure what
        a fit is checked against. The bundled models show how.
    measures
        What each measure of `behaviour` means.
    by_option
        Optional data with a column for each option. The kernel gets each by trial and option.
    task
        Takes the parameters as `check` does, the keys of those that are stated and of those that
        are free, and everyone's data. Says what a free simulation lacks, or "" if nothing.
    unused
        Takes the parameters as `check` does. Maps each value that then affects no choice to
        the parameter needed to compute it. A fit says nothing of those. In a variant it also gets
        the rules that were `replaced`.
    optional, placing
        With `read`: the columns that a table may lack, so that one of a similar name is ambiguous;
        and those that say where a row belongs. A row with no place and no values is passed over.
    """

    kernel: Callable[..., Any]
    columns: Sequence[Column] = ()
    response: Column | None = None
    options: int | str = 2
    values: Sequence[Output] = ()
    smooth: bool = True
    check: Callable[[Columns], Faults] = no_faults
    read: Callable[..., list[Observed]] | None = None
    total: Callable[..., Callable[[Array], Any] | None] | None = None
    behaviour: Callable[[Observed], Mapping[str, Array]] | None = None
    measures: Mapping[str, str] = field(default_factory=dict)
    by_option: Sequence[Column] = ()
    task: Callable[..., str] | None = None
    unused: Callable[..., Mapping[str, str]] | None = None
    optional: Sequence[str] = ()
    placing: Sequence[str] = ()

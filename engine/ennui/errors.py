"""The two ways in which a command is expected to fail, and the wording of its messages."""

import contextlib
import difflib
import logging
import re
from collections.abc import Iterable, Iterator


class BadInput(ValueError):
    """The request cannot be carried out, and nothing was written."""


class RunFailed(RuntimeError):
    """Something failed on the way. Finished work is kept."""


@contextlib.contextmanager
def located(location: str) -> Iterator[None]:
    """Begin the message of any BadInput with where it arose, such as "choices.csv:"."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{location} {error}".lstrip()) from None


def nearest(given: object, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Find the known name that is most like the given one, in any letter case.

    It is None if no name's similarity, as `difflib` measures it from 0 to 1, reaches the cutoff.
    """
    by_lower_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(str(given).lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[near[0]] if near else None


def suggestion(given: object, known: Iterable[str]) -> str:
    """Write a sentence that offers the nearest known name or, with none near, all of them."""
    names = list(dict.fromkeys(known))
    if not names:
        return "There is none."
    if meant := nearest(given, names):
        return f'Did you mean "{meant}"?'
    return f"Choose from: {', '.join(names)}."


def note(text: str) -> None:
    """Tell the user something that is no error, on standard error."""
    logging.getLogger("ennui").warning(printable(text))


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 block" and "1,200 blocks"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Put users' text on one line, and escape anything in it that a terminal would obey."""
    one_line = text.strip().replace("\n", "/")
    return "".join(map(_escaped, one_line))


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    return repr(character).strip("'")


def bare(name: str) -> str:
    """Strip a name of its case, spaces and punctuation, so that "Subj_ID" is "subjid"."""
    return re.sub(r"[\W_]", "", name.lower())

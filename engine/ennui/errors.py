"""The two ways in which a command is expected to fail, and how it speaks of them."""

import contextlib
import difflib
import logging
import re
from collections.abc import Iterable, Iterator


class BadInput(ValueError):
    """The request cannot be carried out, and nothing was written."""


class RunFailed(RuntimeError):
    """Something failed on the way. Finished work is kept."""


def suggestion(given: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name or, with none near, all of them."""
    by_lower_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(str(given).lower(), by_lower_case, n=1)
    if near:
        return f'Did you mean "{by_lower_case[near[0]]}"?'
    return (
        f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "There is none."
    )


def note(text: str) -> None:
    """Tell the user something that is no error, on standard error."""
    logging.getLogger("ennui").warning(printable(text))


def printable(text: str) -> str:
    """Users' text on one line, with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text.strip().replace("\n", "/"))


def bare(name: str) -> str:
    """A name without its case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any BadInput with the place where it arose."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place} {error}".lstrip()) from None

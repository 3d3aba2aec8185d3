"""The two ways in which a command is expected to fail, and how it speaks of them."""

import contextlib
import difflib
import logging
import re
import unicodedata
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


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any BadInput with the place where it arose."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place} {error}".lstrip()) from None

"""The two ways in which a command is expected to fail."""

import contextlib
import difflib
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


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any BadInput with the place where it arose."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place} {error}".lstrip()) from None

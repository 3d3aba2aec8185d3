"""How a table writes its choices: the options, and the codes of a missed trial."""

import json
import unicodedata
from typing import Any

import numpy as np

from ennui import limits
from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput
from ennui.fitting.data.columns import CHOICE, MISSING_COLUMN_ADVICE, WHERE_ADVICE
from ennui.sheets.sheet import NO_VALUE, Sheet

MISSED = -1
"""The choice of a trial on which the participant made none."""

_NO_OPTION = -2
_MOSTLY_MISSED = Parameter("mostly_missed", False)


class Coding:
    """What the cells of the choice column mean, as the fit file says.

    Attributes
    ----------
    options
        How the file writes each option, in the model's order, such as ["left", "right"]. With None
        they count from 0.
    codes
        How it writes a missed choice, such as -1, beside an empty cell and NA. The key is `missed`.
    mostly_missed
        Whether to accept a participant who missed most of their trials.
    """

    def __init__(self, options: Any = None, missed: Any = (), mostly_missed: Any = False) -> None:
        self.options: list[Any] | None = plain(options)
        self.mostly_missed: bool = checked_value(_MOSTLY_MISSED, mostly_missed)
        self._spelled_options = _spelled_options(options)
        self.missed_codes = _spelled_codes(missed)
        in_both = self.missed_codes & self._spelled_options
        if in_both:
            raise BadInput(f'"{min(in_both)}" is in both options and missed. Keep one.')

    def is_missed(self, text: str) -> bool:
        """Say whether a cell marks a missed choice. An option never does, even one like NA."""
        spelled = spelling(text)
        if spelled in self._spelled_options:
            return False
        return text in NO_VALUE or spelled in self.missed_codes

    def is_option(self, text: str) -> bool:
        """Say whether a cell may stand for an option. Without `options`, any whole number may."""
        if self.options is None:
            return spelling(text).isdecimal() and not self.is_missed(text)
        return spelling(text) in self._spelled_options

    def read_choices(self, sheet: Sheet, option_count: int) -> Array:
        """Read each row's choice as an option's index, counted from 0, or as MISSED."""
        header = sheet.require(CHOICE, advice=MISSING_COLUMN_ADVICE)
        row_codes, texts = sheet.distinct(header)
        options = self.options
        if options is None:
            self._check_counts_from_zero(texts, option_count)
            options = list(range(option_count))
        if len(options) != option_count:
            raise BadInput(f"options lists {len(options)}, and the model has {option_count}.")

        index_of = {spelling(option): index for index, option in enumerate(options)}
        choice_of_text = []
        for text in texts:
            if self.is_missed(text):
                choice_of_text.append(MISSED)
            else:
                choice_of_text.append(index_of.get(spelling(text), _NO_OPTION))
        choices: Array = np.array(choice_of_text)[row_codes]
        sheet.refuse(
            choices == _NO_OPTION,
            lambda row: self._explain_no_option(texts[row_codes[row]], options),
        )
        return choices

    def read_responses(self, sheet: Sheet, name: str) -> Array:
        """Read each row's number in the column that is scored, with NaN where it was missed."""
        header = sheet.require(name, advice=MISSING_COLUMN_ADVICE)
        given = np.flatnonzero(~sheet.matches(header, self.is_missed))
        numbers = np.full(len(sheet), np.nan)
        numbers[given] = sheet.select(given).numbers(header)
        sheet.refuse(abs(numbers) > limits.MAGNITUDE, lambda _: f"{name} is too large.")
        return numbers

    def _check_counts_from_zero(self, texts: Array, option_count: int) -> None:
        """Refuse choices that do not seem to count from 0, as they must without `options`."""
        # 0 is left out: where it marks a missed trial, the advice below is the better one.
        later_options = {str(option) for option in range(1, option_count)}
        in_both = self.missed_codes & later_options
        if in_both:
            raise BadInput(
                f"missed lists {min(in_both)}, which is an option unless you give options."
            )

        chosen = [text for text in texts if not self.is_missed(text)]
        spelled = {spelling(text) for text in chosen}
        if not chosen or "0" in spelled:
            return
        from_one = list(range(1, option_count + 1))
        counts_from_one = spelled <= {str(option) for option in from_one}
        likely = from_one if counts_from_one else sorted(chosen)[:option_count]
        raise BadInput(
            "no choice is 0, and choices count from 0 unless you say otherwise. Add the line "
            f"options = {json.dumps(likely, ensure_ascii=False)}, in the model's order."
        )

    def _explain_no_option(self, text: str, options: list[Any]) -> str:
        """Say that a cell is no option, and which lines of the fit file might mend that."""
        spelled = spelling(text)
        listed = ", ".join(map(str, options))
        fault = f'the choice "{text}" is not an option ({listed}).'
        is_one_too_high = self.options is None and spelled == str(len(options))
        if is_one_too_high:
            from_one = [option + 1 for option in options]
            lines = f"options = {from_one} and missed = [0]"
            return f"{fault} If choices count from 1, and 0 marks a missed trial, add {lines}."
        is_whole = spelled.lstrip("-").isdecimal()
        code = spelled if is_whole else json.dumps(text, ensure_ascii=False)
        advice = f"Correct options; or, if this marks a missed trial, add missed = [{code}]."
        return f"{fault} {advice} {WHERE_ADVICE}"


def folded(text: str) -> str:
    """Give one text for all that differ only in letter case, padding or how accents are stored."""
    return unicodedata.normalize("NFC", text).strip().lower()


def spelling(option: Any) -> str:
    """Give one text for 1, 1.0 and "1,0", and one for "Left" and "left"."""
    text = folded(str(option))
    if "_" in text:  # Python alone would read 1_2 as twelve
        return text
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else text


def _spelled_options(given: Any) -> set[str]:
    """Check the key `options`, and give the spelling of each."""
    options = plain(given)
    if options is None:
        return set()
    if isinstance(options, list):
        spelled = {spelling(option) for option in options}
        if options and len(spelled) == len(options):
            return spelled
    raise BadInput(f"options must list each option once, as the data writes it; not {given!r}.")


def _spelled_codes(given: Any) -> set[str]:
    """Check the key `missed`, which is one code or a list, and give the spelling of each."""
    if given is None:
        return set()
    codes = plain(given)
    if not isinstance(codes, list):
        codes = [codes]
    if not all(isinstance(code, str | int | float) for code in codes):
        raise BadInput(f"missed must list the codes of a missed choice, not {given!r}.")
    return {spelling(code) for code in codes}

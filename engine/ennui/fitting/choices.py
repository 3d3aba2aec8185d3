"""How a table writes its choices: the options, and the codes of a missed trial."""

import contextlib
import json
import unicodedata
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, checked_value, plain
from ennui.errors import BadInput
from ennui.fitting.columns import CHOICE, NAME_IT
from ennui.sheets.sheet import NO_VALUE, Sheet

MISSED = -1
_UNKNOWN = -2
_MOSTLY_MISSED = Parameter("mostly_missed", False)


def _spelling(option: Any) -> str:
    """One text for 1, 1.0 and "1,0", and one for "Left" and "left"."""
    text = unicodedata.normalize("NFC", str(option)).strip().lower()
    with contextlib.suppress(ValueError):
        if "_" not in text and (number := float(text.replace(",", "."))).is_integer():
            return str(int(number))
    return text


class Coding:
    """What a fit's keys `options`, `missed` and `mostly_missed` say."""

    def __init__(self, options: Any = None, missed: Any = (), mostly_missed: Any = False) -> None:
        self.options: list[Any] | None = plain(options)
        self.mostly_missed: bool = checked_value(_MOSTLY_MISSED, mostly_missed)
        listed = self.options if isinstance(self.options, list) else []
        self._listed = set(map(_spelling, listed))
        if self.options is not None and not 0 < len(self._listed) == len(listed):
            raise BadInput(
                f"options must list each option once, as the data writes it; not {options!r}."
            )
        codes = [] if missed is None else plain(missed)
        codes = codes if isinstance(codes, list) else [codes]
        if not all(isinstance(code, str | int | float) for code in codes):
            raise BadInput(f"missed must list the codes of a missed choice, not {missed!r}.")
        self.codes = set(map(_spelling, codes))
        if both := self.codes & self._listed:
            raise BadInput(f'"{min(both)}" is in both options and missed. Keep one.')

    def is_missed(self, text: str) -> bool:
        """Whatever `options` lists is an option, even if it reads like NA."""
        spelled = _spelling(text)
        return spelled not in self._listed and (text in NO_VALUE or spelled in self.codes)

    def choices(self, sheet: Sheet, count: int) -> Array:
        """Each row's option, counted from 0 to below `count`, or MISSED."""
        codes, texts = sheet.distinct(sheet.require(CHOICE, advice=NAME_IT))
        if self.options is None:
            self._refuse_other_coding([text for text in texts if not self.is_missed(text)], count)
        options = self.options or list(range(count))
        if len(options) != count:
            raise BadInput(f"options lists {len(options)}, and the model has {count}.")
        position = {_spelling(option): index for index, option in enumerate(options)}
        found = [
            MISSED if self.is_missed(text) else position.get(_spelling(text), _UNKNOWN)
            for text in texts
        ]
        choices: Array = np.array(found)[codes]
        sheet.refuse(choices == _UNKNOWN, lambda row: self._why_not(texts[codes[row]], options))
        return choices

    def _why_not(self, text: str, options: list[Any]) -> str:
        fault = f'the choice "{text}" is not an option ({", ".join(map(str, options))}).'
        if self.options is None and _spelling(text) == str(len(options)):
            lines = f"options = {[option + 1 for option in options]} and missed = [0]"
            return f"{fault} If choices count from 1, and 0 marks a missed trial, add {lines}."
        is_whole = _spelling(text).lstrip("-").isdecimal()
        code = _spelling(text) if is_whole else json.dumps(text, ensure_ascii=False)
        return f"{fault} Correct options; or, if this marks a missed trial, add missed = [{code}]."

    def _refuse_other_coding(self, texts: list[str], count: int) -> None:
        """Without `options`, choices count from 0. These texts must allow that."""
        if clash := self.codes & set(map(str, range(1, count))):
            raise BadInput(
                f"missed lists {min(clash)}, which is an option unless you give options."
            )
        if not texts or "0" in map(_spelling, texts):
            return
        likely: list[Any] = sorted(texts)[:count]
        if set(map(_spelling, texts)) <= set(map(str, range(1, count + 1))):
            likely = list(range(1, count + 1))
        raise BadInput(
            "no choice is 0, and choices count from 0 unless you say otherwise. Add the line "
            f"options = {json.dumps(likely, ensure_ascii=False)}, in the model's order."
        )

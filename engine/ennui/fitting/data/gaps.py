"""Checks that the trials which `where` leaves out do not change the meaning of those it keeps.

A row that is left out is compared with its participant's kept rows just before and after it in the
table. Only a row with a response counts: leaving out screens and events is what `where` is for.
"""

import numpy as np
import pandas as pd

from ennui.arrays import Array
from ennui.fitting.data.columns import BLOCK, TRIAL
from ennui.fitting.data.reading import Data, has_full_response
from ennui.sheets import Sheet
from ennui.sheets.names import PARTICIPANT


def refuse_misleading_gaps(data: Data, records: Array, scored_role: str) -> None:
    """Refuse a trial left out that would count as missed, or whose absence would join two blocks.

    `records` are those of the kept trials, in the order of time.
    """
    table = data.table
    if table.is_kept.all():
        return
    sheet = table.sheet
    has_response = has_full_response(table, data.roles, data.keys.coding, scored_role)
    is_left_out = ~table.is_kept & has_response

    # Each of these has an entry for each row of the table.
    record_of = np.full(len(sheet), np.nan)
    record_of[data.rows[data.order.rows]] = np.arange(len(records))
    by_person = pd.Series(record_of).groupby(_codes(sheet, table.headers.get(PARTICIPANT, [])))
    before = by_person.ffill().fillna(-1).to_numpy(int)
    after = by_person.bfill().fillna(-1).to_numpy(int)
    is_left_out &= after >= 0
    following = records[after]
    block = _codes(sheet, table.headers.get(BLOCK, []))
    in_same_block = block == block[data.rows[data.order.rows[after]]]

    has_numbers = data.trial_numbers is not None
    is_within_a_block = (before == after - 1) & ~following["begins"]
    is_interruption = (following["skipped"] > 0) | (not has_numbers)
    sheet.refuse(
        is_left_out & ~in_same_block & is_within_a_block & is_interruption,
        lambda _: (
            "where leaves out this block, which would join the two around it, since they have one "
            "label. Under [columns], give as block a column that tells all blocks apart."
        ),
    )
    if data.trial_numbers is None:
        return

    trial = pd.to_numeric(sheet.cells(table.headers[TRIAL][0]), errors="coerce")
    trials_before_next = data.trial_numbers[data.order.rows[after]] - trial
    counts_as_missed = (trials_before_next > 0) & (trials_before_next <= following["skipped"])
    sheet.refuse(
        is_left_out & in_same_block & counts_as_missed,
        lambda row: (
            f"where leaves out trial {trial[row]:.0f}, which would then count as missed, though "
            f"it has a {scored_role}. If the participant learned from it, keep it, and mark it as "
            "forced so that it is not scored. If it is no trial of this task, add trial = false "
            "under [columns]."
        ),
    )


def _codes(sheet: Sheet, headers: list[str]) -> Array:
    """Number the rows by their texts in these columns, which may be empty."""
    codes = np.zeros(len(sheet), np.int64)
    for header in headers:
        own_codes, texts = sheet.distinct(header)
        codes, _ = pd.factorize(codes * len(texts) + own_codes)
    return codes

"""What Mattar & Daw (2018) add to the backup, gain and need of `replay.equations`."""

from ennui_kernels.compiler import helper

FORWARD, REVERSE, UNLINKED = range(3)


@helper
def priority(need: float, gain: float, gain_floor: float) -> float:
    """One step's share of a backup's expected value."""
    return need * max(gain, gain_floor)


@helper
def direction(state: int, arrival: int, next_state: int, next_arrival: int) -> int:
    """Of two backups in a row."""
    if next_arrival == state:
        return REVERSE
    return FORWARD if arrival == next_state else UNLINKED

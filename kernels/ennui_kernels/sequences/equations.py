"""What Mattar & Daw (2018) add to the backup, gain and need of `replay.equations`."""

from ennui_kernels.compiler import helper

FORWARD, REVERSE, UNLINKED = range(3)


@helper
def priority(need: float, gain: float, gain_floor: float) -> float:
    """Compute one step's share of the expected value of a backup."""
    return need * max(gain, gain_floor)


@helper
def direction(state: int, arrival: int, next_state: int, next_arrival: int) -> int:
    """Tell which way two backups in a row run. Where both ways fit, it is REVERSE."""
    if next_arrival == state:
        return REVERSE
    if arrival == next_state:
        return FORWARD
    return UNLINKED

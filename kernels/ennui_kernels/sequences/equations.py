"""What Mattar & Daw (2018) add to the backup, gain and need of `replay.equations`."""

from ennui_kernels.compiler import helper

FORWARD, REVERSE, UNLINKED = range(3)


@helper
def priority(need: float, gain: float, gain_floor: float) -> float:
    """Compute one step's share of the expected value of a backup."""
    return need * max(gain, gain_floor)


@helper
def direction(first_state: int, first_arrival: int, second_state: int, second_arrival: int) -> int:
    """Tell which way two backups in a row run. Where both ways fit, it is REVERSE."""
    if second_arrival == first_state:
        return REVERSE
    if first_arrival == second_state:
        return FORWARD
    return UNLINKED

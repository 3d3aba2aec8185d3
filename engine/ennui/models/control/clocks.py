"""The elapsed time of `control`. Opening a result needs it, so this module imports no kernel."""

from ennui.declare.clock import Clock

CLOCKS = (
    Clock("elapsed_time", "Time since pre-training ended", "time", "dt"),
    Clock("step_start_time", "Time since pre-training ended, at the step's start", "step", "dt"),
)

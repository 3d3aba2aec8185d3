"""The random part of a run: its teachers, its tasks' inputs, and the student's first weights."""

import math

from ennui_kernels.arrays import Floats, Records
from ennui_kernels.compiler import kernel, subroutine
from ennui_kernels.streams import Stream, normal, rewind

# Each network has its own substream, so that the number of tasks changes none of them.
STUDENT, PRESENT_TEACHER, FIRST_PAST_TEACHER = range(3)
FIRST_INPUTS = 2**56  # likewise for each task's inputs. No run has as many teachers


@subroutine
def _draw_layers(stream: Stream, sd: float, w1: Floats, w2: Floats, lane: int) -> None:
    """Fill one lane of W1 and then of W2 with normal draws, row by row."""
    for layer in (w1, w2):
        for row in range(layer.shape[0]):
            for column in range(layer.shape[1]):
                layer[row, column, lane] = sd * normal(stream)


@kernel
def draw_networks(runs: Records, stream: Stream, w1: Floats, w2: Floats, teachers: Floats) -> None:
    """Fill the student's W1 and W2, and each task's teacher. The arrays' last axis is the run.

    A teacher is the product of two normal layers, shaped like the student's. The present one, T,
    is then mixed with the one before it, as ρ T_before + √(1 - ρ²) T.
    """
    tasks, outputs, inputs, _ = teachers.shape
    present = tasks - 1
    for lane in range(len(runs)):
        run = runs[lane]
        for task in range(tasks):
            substream = PRESENT_TEACHER if task == present else FIRST_PAST_TEACHER + task
            rewind(stream, run, substream)
            _draw_layers(stream, run.teacher_sd, w1, w2, lane)  # borrows the student's arrays
            for row in range(outputs):
                for column in range(inputs):
                    entry = 0.0
                    for unit in range(len(w1)):
                        entry += w2[row, unit, lane] * w1[unit, column, lane]
                    if task == present:
                        entry *= math.sqrt(1.0 - run.similarity**2)
                        entry += run.similarity * teachers[task - 1, row, column, lane]
                    teachers[task, row, column, lane] = entry
        rewind(stream, run, STUDENT)
        _draw_layers(stream, run.student_sd, w1, w2, lane)


@kernel
def draw_directions(runs: Records, stream: Stream, directions: Floats) -> None:
    """Fill an array of (run, task, direction, input unit) with standard normal draws."""
    _, tasks, count, inputs = directions.shape
    for lane in range(len(runs)):
        for task in range(tasks):
            rewind(stream, runs[lane], FIRST_INPUTS + task)
            for direction in range(count):
                for unit in range(inputs):
                    directions[lane, task, direction, unit] = normal(stream)

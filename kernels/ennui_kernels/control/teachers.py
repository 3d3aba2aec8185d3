"""The random part of a run: its teachers, and the student's first weights."""

import math

from ennui_kernels.arrays import Floats, Records
from ennui_kernels.compiler import kernel
from ennui_kernels.streams import Stream, normal, rewind

STUDENT, PRESENT_TEACHER, FIRST_PAST_TEACHER = range(3)


@kernel
def draw_networks(runs: Records, stream: Stream, w1: Floats, w2: Floats, teachers: Floats) -> None:
    """Fill W1, W2 and each task's teacher T = B A. The arrays' last axis is the run."""
    tasks, outputs, inputs, _ = teachers.shape
    for lane in range(len(runs)):
        run = runs[lane]
        # The student comes last, so that its arrays can first hold each teacher's layers.
        for task in range(tasks + 1):
            own = PRESENT_TEACHER if task == tasks - 1 else FIRST_PAST_TEACHER + task
            rewind(stream, run, STUDENT if task == tasks else own)
            sd = run.student_sd if task == tasks else run.teacher_sd
            for layer in (w1, w2):
                for row in range(layer.shape[0]):
                    for column in range(layer.shape[1]):
                        layer[row, column, lane] = sd * normal(stream)
            if task == tasks:
                break
            for row in range(outputs):
                for column in range(inputs):
                    entry = 0.0
                    for unit in range(len(w1)):
                        entry += w2[row, unit, lane] * w1[unit, column, lane]
                    if task == tasks - 1:
                        entry *= math.sqrt(1.0 - run.similarity**2)
                        entry += run.similarity * teachers[task - 1, row, column, lane]
                    teachers[task, row, column, lane] = entry

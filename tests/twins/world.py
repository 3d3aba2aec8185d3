import numpy as np

HARD = ".......#G\n..#....#.\nS.#....#.\n..#......\n.....#...\n........."


class World:
    """A maze over all its cells, walls included."""

    def __init__(self, text):
        lines = text.strip().splitlines()
        rows = [line for line in lines if "=" not in line]
        paid = {"G": 1.0} | {line[0]: float(line.split("=")[1]) for line in lines if "=" in line}
        marks, width = "".join(rows), len(rows[0])
        self.size = len(marks)
        self.starts = [cell for cell, mark in enumerate(marks) if mark == "S"]
        self.rewards = {cell: paid[mark] for cell, mark in enumerate(marks) if mark not in ".#S"}
        self.walkable = np.array([mark in ".S" for mark in marks])
        self.next = np.zeros((self.size, 4), int)
        for cell in range(self.size):
            for action, (down, right) in enumerate([(-1, 0), (1, 0), (0, 1), (0, -1)]):
                row, column = cell // width + down, cell % width + right
                is_open = 0 <= row < len(rows) and 0 <= column < width and rows[row][column] != "#"
                self.next[cell, action] = row * width + column if is_open else cell

    def uniform_transitions(self):
        transitions = np.zeros((self.size, self.size))
        for cell in np.flatnonzero(self.walkable):
            np.add.at(transitions[cell], self.next[cell], 0.25)
        return transitions

    def reachable(self, start):
        found = {start}
        while True:
            more = {to for cell in found if self.walkable[cell] for to in self.next[cell]} - found
            if not more:
                return found
            found |= more


def softmax(q, beta):
    weights = np.exp(beta * (q - q.max(axis=-1, keepdims=True)))
    return weights / weights.sum(axis=-1, keepdims=True)


def gains(q, new_q, beta):
    """Eq. 6 for each pair, were it alone moved to `new_q`."""
    after = np.where(np.eye(q.shape[-1], dtype=bool), new_q[..., None], q[..., None, :])
    return ((softmax(after, beta) - softmax(q, beta)[..., None, :]) * after).sum(axis=-1)

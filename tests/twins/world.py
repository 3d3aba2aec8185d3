import numpy as np

HARD = ".......#G\n..#....#.\nS.#....#.\n..#......\n.....#...\n........."


class World:
    """A maze over all its cells, walls included."""

    def __init__(self, text, bumps=True):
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
        self.offered = self.walkable[:, None] & (bumps | (self.next != np.c_[: self.size]))

    def uniform_transitions(self):
        transitions = np.zeros((self.size, self.size))
        for cell in np.flatnonzero(self.walkable):
            arrivals = self.next[cell, self.offered[cell]]
            np.add.at(transitions[cell], arrivals, 1 / len(arrivals))
        return transitions

    def reachable(self, start):
        found = {start}
        while True:
            more = {to for cell in found if self.walkable[cell] for to in self.next[cell]} - found
            if not more:
                return found
            found |= more


class Table:
    """A table like Gymnasium's. Ending in state k is arriving in a further state, k + `count`."""

    def __init__(self, table, starts):
        self.table, self.starts, self.count = table, starts, len(table)
        self.size, actions = 2 * self.count, 1 + max(a for each in table.values() for a in each)
        self.rewards = dict.fromkeys(range(self.count, self.size), 0)
        self.next = np.zeros((self.size, actions), int)
        self.offered = np.array(
            [[a in table.get(s, ()) for a in range(actions)] for s in range(self.size)]
        )

    def uniform_transitions(self):
        transitions = np.zeros((self.size, self.size))
        for state, offers in self.table.items():
            for chance, arrival, _, done in (
                each for outcomes in offers.values() for each in outcomes
            ):
                transitions[state, arrival + self.count * done] += chance / len(offers)
        return transitions


def softmax(q, beta, offered=True):
    top = np.where(offered, q, -1e300).max(axis=-1, keepdims=True)
    weights = np.exp(beta * np.where(offered, q - top, 0)) * offered
    return weights / weights.sum(axis=-1, keepdims=True).clip(min=1)


def gains(q, new_q, beta, offered=None):
    """Eq. 6 for each pair, were it alone moved to `new_q`."""
    after = np.where(np.eye(q.shape[-1], dtype=bool), new_q[..., None], q[..., None, :])
    offered = True if offered is None else offered[..., None, :]
    shift = softmax(after, beta, offered) - softmax(q[..., None, :], beta, offered)
    return (shift * after).sum(axis=-1)

import numpy as np

RULES = {"rk4": ([0, 0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]), "euler": ([0], [1])}
DEFAULTS = {
    "dt": 0.025, "tau_w": 1, "weight_decay": 0.001, "integrator": "rk4", "substeps": 1,
    "past_loss": "unmodulated", "control_cost": 0, "discount": 1,
}  # fmt: skip


class ControlTwin:
    """Li et al. (2024). A task is (Σx, Σxy, Σy), and the last is the one being learned."""

    def __init__(self, tasks, eta, **settings):
        vars(self).update(DEFAULTS | settings)
        self.tasks, self.eta, self.learned = tasks, eta, tasks[-1]

    def loss(self, task, w1, w2, g1=0, g2=0):
        """Eq. 4."""
        (sigma_x, sigma_xy, sigma_y), mapping = task, (w2 * (1 + g2)) @ (w1 * (1 + g1))
        error = (
            np.trace(sigma_y)
            - 2 * np.trace(sigma_xy @ mapping)
            + np.trace(mapping @ sigma_x @ mapping.T)
        )
        return error / 2 + self.weight_decay / 2 * ((w1**2).sum() + (w2**2).sum())

    def flow(self, w1, w2, g1, g2):
        """Eq. 11 and 12."""
        (sigma_x, sigma_xy, _), u1, u2 = self.learned, w1 * (1 + g1), w2 * (1 + g2)
        first = (u2.T @ sigma_xy.T - u2.T @ u2 @ u1 @ sigma_x) * (1 + g1) - self.weight_decay * w1
        second = (sigma_xy.T @ u1.T - u2 @ u1 @ sigma_x @ u1.T) * (1 + g2) - self.weight_decay * w2
        return first / self.tau_w, second / self.tau_w

    def reward_rate(self, w1, w2, g1, g2):
        """The integrand of Eq. 10."""
        past = (g1, g2) if self.past_loss == "modulated" else ()
        losses = [self.loss(task, w1, w2, *past) for task in self.tasks[:-1]]
        losses.append(self.loss(self.tasks[-1], w1, w2, g1, g2))
        return -np.dot(self.eta, losses) - self.control_cost * ((g1**2).sum() + (g2**2).sum())

    def follow(self, w1, w2, gains1, gains2):
        """The weights at each time point, and V."""
        path, value, h = [(w1, w2)], 0, self.dt / self.substeps
        for step, (g1, g2) in enumerate(zip(gains1, gains2, strict=True)):
            for _ in range(self.substeps):
                start1, start2, slope1, slope2 = w1, w2, 0, 0
                for reach, share in zip(*RULES[self.integrator], strict=True):
                    stage = start1 + h * reach * slope1, start2 + h * reach * slope2
                    slope1, slope2 = self.flow(*stage, g1, g2)
                    w1, w2 = w1 + h * share * slope1, w2 + h * share * slope2
                    value += (
                        h
                        * share
                        * self.discount ** (step * self.dt)
                        * self.reward_rate(*stage, g1, g2)
                    )
            path.append((w1, w2))
        return *map(np.array, zip(*path, strict=True)), value

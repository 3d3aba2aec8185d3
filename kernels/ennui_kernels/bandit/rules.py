"""The two rules that a variant may replace, and the settings that select their bundled forms."""

from ennui_kernels.arrays import Records, Run
from ennui_kernels.bandit import equations
from ennui_kernels.compiler import helper
from ennui_kernels.rules import is_replaced, rule

# A run holds the position of its `belief` and of its `choice` in these.
BELIEFS = ("lattice", "gaussian", "delta")
LATTICE, GAUSSIAN, DELTA = range(len(BELIEFS))
CHOICE_RULES = ("voi", "mean", "ucb", "sd")
BY_VOI, BY_MEAN, BY_UCB, BY_SD = range(len(CHOICE_RULES))


@rule
def choice_value(run: Run, mean: float, sd: float, voi: float) -> float:
    """Give what the softmax is over, for one arm.

    Under UCB the agent adds Eq. 3 to this, since that needs its counts of pulls. The fast
    likelihood passes vectors of trials for `mean`, `sd` and `voi`, so keep to arithmetic on them.
    """
    if run.choice == BY_VOI:
        return equations.q_voi(mean, voi)
    if run.choice == BY_SD:
        bonus: float = run.bonus * sd
        return mean + bonus
    return mean


@rule
def learn(
    run: Run, mean: float, variance: float, reward: float, noise: float
) -> tuple[float, float]:
    """Give the pulled arm's new mean and variance. `noise` is the SD of the noise on its pulls."""
    if run.belief == DELTA:
        return equations.delta_update(mean, reward, run.learning_rate), variance
    return equations.kalman_update(mean, variance, reward, noise)


@helper
def is_variant(run: Run | Records) -> bool:
    """Tell whether either rule is replaced. The compiler knows, so asking costs nothing."""
    return is_replaced(choice_value, run) or is_replaced(learn, run)


def may_be_tuned(runs: Records) -> bool:
    """Tell whether runs allow tuned forms, and have rules under which those have been tested."""
    if not runs["tuned"].all() or is_variant(runs):
        return False
    return {BY_VOI, BY_MEAN, BY_UCB, BY_SD}.issuperset(runs["choice"].ravel().tolist())

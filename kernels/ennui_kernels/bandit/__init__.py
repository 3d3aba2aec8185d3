"""Boredom as the value of information (Agrawal et al., 2022, Part 2).

In the order to read them:

    equations   the paper's equations, and those of its rivals
    rules       the two that a variant may replace
    task        the arms' parameters, which the world obeys and the agent is told
    world       the arms' hidden values, and what a pull pays
    agent       its beliefs, and its policy
    trial       one trial, in which the two meet
    drivers     loops over trials: simulating, following and imitating

The modules named `fast_...` are tuned forms. They give the same numbers sooner, in the cases that
`fast_gain.covers` and `fast_likelihood.covers` name, and `tuned = false` leaves them out.
"""

"""Fatigue as the value of replay (Agrawal et al., 2022, Parts 1 and 3).

In reading order:

    equations   the paper's equations, three of which a variant may replace
    table       Q, the remembered moves, and the gain of replaying each
    successor   the successor representation, from which need is read
    search      which remembered move to replay, if any
    agent       a table, a successor representation and a search, together
    world       mazes and tabular worlds
    step        rest for as long as it pays, then move
    drivers     simulated runs, which `events` logs
    paths       the likelihood of observed paths, and their imitation

`fast_table` and `fast_search` are tuned forms of `table` and `search`. Each has a function
`covers`, which says what it serves, and `agent.new_agent` chooses among them. `fast_layout`,
`fast_scoring` and `fast_gain` are parts of the tuned table. `links` keeps both tables' lists of
pairs, and `hoisting` holds two hints to the compiler.
"""

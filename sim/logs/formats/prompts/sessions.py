"""Finding conversations in a log that shows only which prefixes its requests share."""

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable, mark_run_starts
from sim.groups import find_roots
from sim.logs.formats.prompts.paths import PromptPaths
from sim.workload import NONE

_MIN_RESTARTS_IF_SHARED = 3
"""Turns grow, so a node after which this many requests do not grow serves many conversations."""


def find_previous_turns(
    paths: PromptPaths, length: Ints, prompt: Ints, tolerance_tokens: int = 0
) -> Ints:
    """Return the request that each request continues, or NONE.

    `length` is the tokens up to each node, and `prompt` the tokens of each request. The candidate
    is the request that created the deepest existing node. A longer prompt continues it if it
    contains all but `tolerance_tokens` of the candidate's prompt. If the candidate is itself a
    later turn, an edit or a retry of it also counts.
    """
    new_node_counts = np.bincount(paths.first_request, minlength=len(prompt))
    deepest_existing = paths.get_nodes_after(paths.step_counts - new_node_counts)
    rows = np.flatnonzero(deepest_existing != NONE)
    rows = rows[argsort_stable(deepest_existing[rows])]
    fork = deepest_existing[rows]
    candidate = paths.first_request[fork]

    previous_at_fork = np.where(mark_run_starts(fork), candidate, np.roll(rows, 1))
    is_restart = prompt[rows] <= prompt[previous_at_fork]
    restart_counts = np.bincount(fork[is_restart], minlength=len(length))
    is_private = restart_counts[fork] < _MIN_RESTARTS_IF_SHARED
    contains_candidate = length[fork] + tolerance_tokens >= prompt[candidate]
    is_extension = is_private & (prompt[rows] > prompt[candidate]) & contains_candidate

    previous_turn = np.full(len(prompt), NONE)
    previous_turn[rows[is_extension]] = candidate[is_extension]
    is_revision = is_private & (previous_turn[candidate] != NONE)
    previous_turn[rows[is_revision]] = candidate[is_revision]
    return previous_turn


def assign_sessions(previous_turn: Ints) -> Ints:
    """Return an id for each request's chain of turns, from 0 in order of the chains' starts."""
    session: Ints = (np.cumsum(previous_turn == NONE) - 1)[find_roots(previous_turn)]
    return session


def mark_private_nodes(paths: PromptPaths, session: Ints) -> Bools:
    """Return whether each node is used by only one session."""
    is_private = np.ones(len(paths.first_step), dtype=np.bool_)
    is_other_session = session[paths.request] != session[paths.first_request][paths.node]
    is_private[paths.node[is_other_session]] = False
    return is_private

"""The intervals that the winners cover, on linear cost curves with a fixed margin of noise."""

import numpy as np
import pytest

from sim.analysis.candidates import Candidate
from sim.studies.sweep.axes import ValueRange
from sim.studies.sweep.crossings import Root
from sim.studies.sweep.winners import find_optimal_intervals

MARGIN = 0.5


class LinearFinder:
    def __init__(self, lines):
        self.evaluator, self.lines = self, lines

    def evaluate_candidates(self, requests):
        pass

    def subtract_lines(self, pair):
        return np.subtract(self.lines[pair.first.name], self.lines[pair.second.name])

    def compute_signs(self, pair, values):
        differences = np.polyval(self.subtract_lines(pair), values)
        return np.sign(differences) * (np.abs(differences) > MARGIN)

    def locate_roots(self, brackets):
        return [Root(np.roots(self.subtract_lines(b.pair))[0], None, True) for b in brackets]


def find_intervals(lines, values):
    winners = {v: Candidate(min(lines, key=lambda n: np.polyval(lines[n], v))) for v in values}
    assert {winner.name for winner in winners.values()} == lines.keys()
    finder, value_range = LinearFinder(lines), ValueRange(values[0], values[-1])
    intervals = find_optimal_intervals(winners, (), value_range, lambda _: finder, [], False)
    return {interval.policy: interval.high for interval in intervals}


def test_winner_within_noise_everywhere_gets_no_interval():
    lines = {"low": (1, -10), "middle": (0, -0.2), "high": (-1, 10)}
    assert find_intervals(lines, [1, 10, 20]) == pytest.approx({"low": 10, "high": 20})


def test_winner_that_leads_only_between_its_points_keeps_its_interval():
    lines = {"low": (1, -10), "middle": (0, -2), "high": (-1, 10)}
    expected = {"low": 8, "middle": 12, "high": 20}
    assert find_intervals(lines, [1, 8.2, 11.8, 20]) == pytest.approx(expected)

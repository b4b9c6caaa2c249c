"""Scenarios, traffic generation, and the scaling of logs.

The entry points are `scenario`, `generation` and `scaling`. Every part of a scenario is a
`spec.Spec`.
"""

from sim.traffic.arrivals import (
    Arrivals,
    Bursts,
    EmpiricalGaps,
    GammaGaps,
    OnOff,
    Periodic,
    Poisson,
    Process,
    Renewal,
    WeibullGaps,
)
from sim.traffic.classes import EVERY_REQUEST, Alternative, Layer, Traffic
from sim.traffic.distributions import (
    ByVariant,
    Constant,
    Distribution,
    Empirical,
    Exponential,
    Gamma,
    Geometric,
    Lognormal,
    Mixture,
    Uniform,
    Weibull,
    as_distribution,
)
from sim.traffic.generation import generate
from sim.traffic.profile import Profile
from sim.traffic.scaling import compute_arrival_rate, list_scale_notes, scale_log
from sim.traffic.scenario import Scenario
from sim.traffic.scenario_file import bundled

__all__ = [
    "EVERY_REQUEST",
    "Alternative",
    "Arrivals",
    "Bursts",
    "ByVariant",
    "Constant",
    "Distribution",
    "Empirical",
    "EmpiricalGaps",
    "Exponential",
    "Gamma",
    "GammaGaps",
    "Geometric",
    "Layer",
    "Lognormal",
    "Mixture",
    "OnOff",
    "Periodic",
    "Poisson",
    "Process",
    "Profile",
    "Renewal",
    "Scenario",
    "Traffic",
    "Uniform",
    "Weibull",
    "WeibullGaps",
    "as_distribution",
    "bundled",
    "compute_arrival_rate",
    "generate",
    "list_scale_notes",
    "scale_log",
]

"""What LLM prompt caching costs on your traffic, and which policy is cheapest.

    >>> import sim
    >>> sim.compare("document-qa", policies="none,5m,1h").best
    '5m'

Studies    compare, sweep, diff, forecast, verify, audit, fit, capacity, timeline, report; extract
Live page  explore
Results    .plot(), .to_frame(), .to_pandas(), .to_dict(), .save(); load; charts
Traffic    Scenario, with its parts in traffic; Workload
Extending  policy.Request, policy.CustomPolicy, traffic.Process; PromptCache and Block
Bad input  InputError

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim import policy, traffic
    from sim.api import (
        audit,
        capacity,
        compare,
        diff,
        explore,
        extract,
        fit,
        forecast,
        report,
        sweep,
        timeline,
        verify,
    )
    from sim.engines.cache import PromptCache
    from sim.errors import InputError
    from sim.prices.caches import cache_for
    from sim.prompt import Block
    from sim.results.loading import load
    from sim.traffic import Scenario
    from sim.views import charts
    from sim.workload import Workload

__all__ = [
    "Block",
    "InputError",
    "PromptCache",
    "Scenario",
    "Workload",
    "audit",
    "cache_for",
    "capacity",
    "charts",
    "compare",
    "diff",
    "explore",
    "extract",
    "fit",
    "forecast",
    "load",
    "policy",
    "report",
    "sweep",
    "timeline",
    "traffic",
    "verify",
]

_MODULES = {"charts": "views.charts", "policy": "policy", "traffic": "traffic"}
_DEFINING_MODULES = {
    "Block": "prompt",
    "InputError": "errors",
    "PromptCache": "engines.cache",
    "Scenario": "traffic",
    "Workload": "workload",
    "cache_for": "prices.caches",
    "load": "results.loading",
    **dict.fromkeys(["audit", "capacity", "compare", "fit", "report", "sweep", "timeline"], "api"),
    **dict.fromkeys(["diff", "explore", "extract", "forecast", "verify"], "api"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"sim.{_MODULES[name]}")
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    return getattr(import_module(f"sim.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

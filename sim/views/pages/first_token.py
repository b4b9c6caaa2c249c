"""The time to first token in a comparison. Where it is unknown, nothing is shown."""

from sim.policy import AS_SENT, BILLED, NO_CACHING
from sim.results.compare import Comparison
from sim.units import format_share
from sim.views.blocks import Block, Text
from sim.views.pages.common import build_table
from sim.views.text.policies import summarize_policy, wrap_policy

_REFERENCE_LABELS = {BILLED: "today", AS_SENT: "today", NO_CACHING: "with no caching"}
"""The summary sets the first of these that was compared beside the best policy."""


def format_latency_summary(result: Comparison) -> str:
    """Return one sentence on the best policy and a reference, or "" if the time is unknown."""
    times = {row.policy: row.ttft_seconds for row in result.policies if row.ttft_seconds}
    if (featured := result.featured.policy) not in times:
        return ""
    name = "the best policy" if result.best else summarize_policy(featured)
    labels = {featured: f"with {name}"}
    references = (policy for policy in _REFERENCE_LABELS if policy in times and policy != featured)
    if reference := next(references, None):
        labels[reference] = _REFERENCE_LABELS[reference]
    parts = (
        f"{times[policy].p50:.1f}s and {times[policy].p95:.1f}s {label}"
        for policy, label in labels.items()
    )
    qualifiers = ", ".join(["p50 and p95", "estimated without jitter", *_list_caveats(result)])
    return f"Time to first token ({qualifiers}): {'; '.join(parts)}."


def build_latency_table(result: Comparison) -> list[Block]:
    times = {row.policy: row.ttft_seconds for row in result.policies if row.ttft_seconds}
    if not times:
        return []
    columns = {
        "policy": list(map(wrap_policy, times)),
        "p50": [f"{latency.p50:.2f}s" for latency in times.values()],
        "p95": [f"{latency.p95:.2f}s" for latency in times.values()],
    }
    best_index = list(times).index(result.best) if result.best in times else None
    return [
        Text(f"Estimated time to first token ({result.model})", "heading"),
        build_table(columns, ["policy"], best_index),
        Text(
            "These percentiles are over requests, each at the median time for its cached and "
            "uncached tokens. They leave out pings, batches, throttling and the provider's "
            "jitter, so a measured p95 is higher.",
            "note",
        ),
    ]


def _list_caveats(result: Comparison) -> list[str]:
    parameters = {note.code: note.parameters for note in result.assumptions.note_codes}
    caveats = []
    if borrowed := parameters.get("ttft_borrowed"):
        caveats.append(f"borrowed from {borrowed['model']}")
    if "ttft_extrapolated" in parameters:
        caveats.append("far outside the measured sizes")
    if isinstance(share := parameters.get("ttft_unfitted", {}).get("share"), float):
        caveats.append(f"{format_share(share)} of requests left out")
    return caveats

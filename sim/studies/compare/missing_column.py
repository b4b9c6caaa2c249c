"""The one column that would most narrow a log's answer, and what it could be worth."""

import numpy as np

from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import MATERIAL_SHARE
from sim.results.compare import MissingColumn
from sim.uncertainty import Uncertainty


def find_missing_column(answer: Recommendation) -> MissingColumn | None:
    """Return the column, unless none would matter or the log's client cannot add one."""
    table, best, client = answer.table, answer.best, answer.source.client
    if best is None or not client.has_bill or client.is_claude_code or not table.offsets_usd:
        return None
    billed = answer.source.get_slice(0).workload.billed
    assert billed
    runnable = [candidate for candidate in answer.listed if candidate.is_runnable]
    names = [candidate.name for candidate in runnable]
    columns = {
        Uncertainty.PREFIXES: "prefix_tokens" if billed.has_prefix_ids else "prefix_id",
        Uncertainty.CONVERSATIONS: "conversation",
    }
    options = []
    for cause, name in columns.items():
        costs = table.list_possible_costs(names, only=cause)
        own = costs[:, names.index(best)]
        if cause == Uncertainty.PREFIXES:
            costs = costs - [candidate.tuning_regret_usd for candidate in runnable]
        if len(own) > 1:
            saving_usd = float((own - costs.min(axis=1)).max())
            options.append(
                MissingColumn(name=name, range_usd=float(np.ptp(own)), saving_usd=saving_usd)
            )
    threshold_usd = MATERIAL_SHARE * table.get_input_usd(best)
    material = [o for o in options if max(o.range_usd, o.saving_usd) > threshold_usd]
    return max(material, key=lambda option: option.range_usd + option.saving_usd, default=None)

"""Inferring a Workload from billed token counts: the policy, conversations and shared prefixes.

`traffic` sets aside the `keep_alives`, and `workload` runs the other steps in order: `bills`,
`links`, `policies`, `threads` and `sharing`. That finds each thread's prefix size (`layers`,
`imputation`, `id_sizes`), and then its text (`trials`, `versions`, `variants`).
"""

from sim.logs.inference.traffic import infer_traffic
from sim.logs.inference.workload import infer_workload

__all__ = ["infer_traffic", "infer_workload"]

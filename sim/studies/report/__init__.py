"""The policy, the bill and the rate-limit tier of one or several workloads. Start at `study`.

curves     the sweep through the slider's levels
what_ifs   the usual changes to one assumption, and their totals
models     the other models that a workload could move to
"""

"""The other studies in stages, from the quickest figure to the final one, for the explorer.

stages   one workload's bills, best policy, curves and forecast
totals   the bills of several workloads, and their change from a baseline
"""

"""What a forecast, a report and the explorer share: workloads at multiples of their traffic.

workloads    which sources make up each workload
evaluation   the answers of `compare` and `capacity` at one multiple, and the total of several
tiers        the tier that a level requires, alone or in a total
"""

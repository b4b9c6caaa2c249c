"""ttlsim's estimates from billed logs, against the true costs of generated traffic.

workloads, traffic   the workloads' parameters, and their seeded requests
cache, billed_logs   the reference cache, and its bill as a request table
measures, targets    the checks of `sim`, and the limits that they must meet
section              the section of docs/validation.md

Only `measures` imports `sim`, so an error in the simulator cannot reach the true costs.
"""

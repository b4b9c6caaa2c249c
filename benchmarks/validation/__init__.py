"""The checks against real bills and a published replay, which `benchmarks.validate` reports."""

"""Readers of formats that list each prompt's blocks: `block_log`, `hash_trace`, `request_bodies`.

The other modules turn those blocks into a prefix tree. `blocks` defines the input, and `workload`
runs the steps.
"""

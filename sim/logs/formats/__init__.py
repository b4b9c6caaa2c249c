"""The reader of each log format. `sim.logs.detection` registers them.

billed/    formats with the usage that the provider reported
prompts/   formats that list each prompt's blocks
table/     request tables
"""

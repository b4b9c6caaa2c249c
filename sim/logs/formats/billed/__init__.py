"""Readers of logs that hold the usage which the provider reported.

Each yields `call.Call` records, and `bedrock` is a short example. `usage_report` reads totals.
"""

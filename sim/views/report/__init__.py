"""The report as one HTML page. Start at `page`, whose sections are `summary` and `workload`."""

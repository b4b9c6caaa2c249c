"""Results as people see them. Start at `display`. Views read results, and never a study.

text     the sentences that a result stores, such as its verdict, and the shared wording
pages    a result as `blocks`, which `terminal` or `html` lays out
charts   matplotlib figures
report   the one-page report
"""

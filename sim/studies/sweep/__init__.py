"""How each policy's cost moves with the rate or any other value, and where the best one changes.

Start at `study`. An `axis_sweep` evaluates `points` along one axis, finds the `crossings` between
curves and the intervals that the `winners` cover, and `cells` turns its tables into rows.
`nearby` has the bills at half and double a value, for a varied axis and for `sensitivity`.
"""

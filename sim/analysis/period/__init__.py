"""The time that a log observed, and what share of a month's traffic that is. Start at `observed`.

`gaps` finds the outliers and holes, `clock` closes them for the simulation, and
`seasonality` weights the rest by hour of the week.
"""

"""Request tables: CSV, TSV, JSON Lines, Parquet and data frames, with a row for each request.

`reader` is the entry point. It detects tables without polars, through `dialect` and `header`.
`loading` runs the steps in order: `delimited` or `typed`, then `cleaning`, `rows`, `conversion`.
"""

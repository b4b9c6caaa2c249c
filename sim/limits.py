"""The largest inputs that are accepted. Past these, an error says what to do instead."""

MAX_LOG_REQUESTS = 50_000_000
"""A log is held in memory, scaled copies included."""
MAX_SCENARIO_REQUESTS = 2_000_000_000
"""Over all runs. A scenario is simulated a slice at a time, so this bounds time, not memory."""
MAX_SLICE_REQUESTS = 12_000_000
"""One slice of a scenario, with its warm-up."""
MAX_PING_EVENTS = 50_000_000
"""In one slice or log, where each is an event of its own."""
MAX_GRID_CELLS = 65_536
MAX_LINE_BYTES = 256 * 2**20
MAX_DECOMPRESSED_BYTES = 16 * 2**30
"""For each compressed file or zip archive."""
MAX_TABLE_BYTES = 4 * 2**30
"""A table that is decompressed or transcoded into memory."""
MAX_PIPE_BYTES = 2**30
"""Standard input, before it is decompressed. It is held in memory."""
MAX_WORKBOOK_BYTES = 512 * 2**20
"""The XML of a workbook, which is about a million rows of ten cells."""
MAX_SHEET_CELLS = 50_000_000
"""From a sheet's first cell to its last, since the empty ones between take memory too."""
MAX_SETTINGS_BYTES = 4 * 2**20
"""A scenario or a price file."""
MAX_TOKENS = 100_000_000
"""In one prompt or reply."""
MAX_CLASSES = 1000
"""[[traffic]] tables in a scenario."""
MAX_LAYERS = 32
MAX_VARIANTS = 10_000_000
"""In one layer."""
MAX_TURNS = 100_000
"""A conversation's stated length."""
MAX_REPORT_WORKLOADS = 10
"""This keeps the page under 3 MB."""
MAX_EXPLORER_VARIANTS = 8
MAX_UPLOAD_BYTES = 2**30
"""The files of one upload to the explorer."""
MAX_LEVEL_REQUESTS = 20_000_000
"""Over all runs, at a level of traffic that a report or a sweep adds to the source's own."""
MAX_LEVEL_SLICE_REQUESTS = 5_000_000
"""The same, in one slice. A log is one slice."""
MAX_FORECAST_MONTHS = 60
MAX_POLICIES = 256
MAX_RUNS = 10_000
MAX_RETRIES = 5
"""Of one request under rate limits."""

"""Inputs for reports whose bills and peaks can be computed by hand."""

import json

PRICES_ON = "2027-01-01"
MARKUP_NAME = '</svg><script>alert(1)</script><img/>{{7*7}}$a$&lt"' + "W" * 45


def format_periodic_scenario(name, rate, layer_name):
    """Return a scenario file of evenly spaced requests, with 100k tokens in and 10k out."""
    return f"""
name = {json.dumps(name)}
model = "claude-opus-5-5"
duration = "30d"

[[traffic]]
name = "main"
arrivals = {{ kind = "periodic", rate = "{rate}" }}
prefix = [{{ name = {json.dumps(layer_name)}, tokens = 100000 }}]
output_tokens = 10000
"""


def format_billed_table():
    """Return a CSV log of twelve conversations of three turns, within one hour."""
    lines = [
        "time,model,conversation,prompt_tokens,output_tokens,"
        "uncached_tokens,cache_read_tokens,cache_write_5m_tokens"
    ]
    for conversation in range(12):
        for turn in range(3):
            time, read = f"2027-01-01T10:{conversation * 4 + turn:02}:00Z", 10_000 * turn
            usage = f"{read + 10_000},100,0,{read},10000"
            lines.append(f"{time},claude-sonnet-5-5,c{conversation},{usage}")
    return "\n".join(lines)

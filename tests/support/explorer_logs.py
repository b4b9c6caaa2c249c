"""A billed log that is long enough for a monthly bill."""

from datetime import datetime, timedelta


def format_week_log(model="claude-sonnet-5-5"):
    """Return a CSV of 84 conversations in a week. Their 3 turns are 4 minutes apart, and hit."""
    lines = [
        "time,model,conversation,prompt_tokens,output_tokens,"
        "uncached_tokens,cache_read_tokens,cache_write_5m_tokens"
    ]
    for conversation in range(84):
        for turn in range(3):
            time = datetime(2026, 12, 7) + timedelta(hours=2 * conversation, minutes=4 * turn)
            usage = f"{10_000 * (turn + 1)},100,0,{10_000 * turn},10000"
            lines.append(f"{time.isoformat()}Z,{model},c{conversation},{usage}")
    return "\n".join(lines)

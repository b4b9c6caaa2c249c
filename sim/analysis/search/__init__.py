"""`search_policies`: the candidates for a source. Start at `policies`, which tunes `pings`."""

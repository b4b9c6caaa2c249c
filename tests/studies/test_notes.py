"""Notes on the inputs that are easiest to get wrong."""

import polars as pl

import sim
from sim.traffic import Layer, Poisson, Traffic


def test_profile_note_gives_the_peak_rate():
    office = {"hours": [0] * 9 + [1] * 8 + [0] * 7, "days": [1] * 5 + [0] * 2}
    arrivals = Poisson("800/week", profile=office)
    chats = Traffic(name="chats", arrivals=arrivals, prefix=[Layer("system", "12k")])
    result = sim.compare(sim.Scenario([chats]), policies="5m", runs=1)
    assert "chats averages 4.76/h and peaks at 20/h" in " ".join(result.assumptions.notes)


def test_log_without_output_tokens_gets_a_note():
    def get_notes(**columns):
        frame = pl.DataFrame({"time": [0, 60], "prefix_tokens": 20_000, **columns})
        return " ".join(sim.compare(frame, policies="5m").assumptions.notes)

    assert "input only" in get_notes()
    assert "input only" not in get_notes(output_tokens=100)

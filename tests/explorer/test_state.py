"""The state in the URL, and the changes to it."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.errors import InputError
from sim.explorer.controls import WORKLOAD_CONTROLS
from sim.explorer.state import Entry, Plan, State

TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
ENTRIES = st.builds(
    Entry.from_values,
    TEXT,
    st.dictionaries(st.sampled_from([c.name for c in WORKLOAD_CONTROLS]), TEXT),
)
PLANS = st.builds(
    Plan,
    st.lists(ENTRIES, min_size=1, max_size=3, unique_by=lambda e: e.source_id).map(tuple),
    st.booleans(),
)
TWO_WORKLOADS = State.from_query("source=chat&source=support-bot&selected=support-bot&changes=all")


def list_settings(state):
    return [dict(entry.settings) for entry in state.plan.entries]


@given(PLANS, PLANS, st.lists(st.tuples(TEXT, PLANS), max_size=3), TEXT, st.booleans())
def test_state_survives_its_query(plan, pinned, variants, growth, changes_all):
    state = State(plan, pinned=pinned, changes_all=changes_all).with_control("growth", growth)
    for name, variant in variants:
        state = replace(state, plan=variant).with_variant(name)
    assert State.from_query(state.to_query()) == state


@given(st.text())
def test_any_query_gives_a_state(query):
    assert State.from_query(query).to_query()


def test_query_is_readable():
    state = State().with_entry(Entry("chat")).with_control("think-time", "x2")
    query = state.with_control("rate", "30/h").with_control("pings", "no").to_query()
    assert query == "source=chat&rate=30/h&think-time=x2&pings=no"


@pytest.mark.parametrize(
    ("name", "value", "is_shared"),
    [("rate", "x2", True), ("rate", "30/h", False), ("model", "sonnet-5", True)],
)
def test_only_a_typed_amount_stays_with_the_selected_workload(name, value, is_shared):
    expected = [{name: value} if is_shared else {}, {name: value}]
    assert list_settings(TWO_WORKLOADS.with_control(name, value)) == expected


def test_control_changes_only_the_selected_workload_by_default():
    state = State.from_query(TWO_WORKLOADS.to_query().removesuffix("&changes=all"))
    assert list_settings(state.with_control("rate", "x2")) == [{}, {"rate": "x2"}]


def test_multiple_of_one_clears_the_setting():
    assert TWO_WORKLOADS.with_control("rate", "x2").with_control("rate", "x1") == TWO_WORKLOADS


def test_baseline_is_the_sources_as_written_until_one_is_pinned():
    state = TWO_WORKLOADS.with_control("rate", "x2").with_control("pings", "no")
    assert state.baseline == replace(TWO_WORKLOADS.plan, allows_pings=False)


def test_baseline_and_variants_follow_the_list_of_workloads():
    state = State.from_query("source=chat&rate=x2&baseline=source%3Dchat").with_variant("busy")
    state = state.with_entry(Entry("low-traffic"))
    assert state.pinned.entries == (Entry("chat"), Entry("low-traffic"))
    assert state.variants == (("busy", state.plan),)
    assert state.without_source("chat").variants[0][1] == Plan((Entry("low-traffic"),))


def test_unnamed_variants_are_numbered_up_to_the_limit():
    state = TWO_WORKLOADS
    for _ in range(8):
        state = state.with_variant(" ")
    assert [name for name, _ in state.variants][::7] == ["Variant 1", "Variant 8"]
    with pytest.raises(InputError, match="limit is 8 variants"):
        state.with_variant("one more")

"""Changes of layout that might pay on any traffic, in the order in which to make them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sim.analysis.marker_placement import place_markers
from sim.analysis.slices import TrafficSlice
from sim.arrays import Ints, make_constant, take_rows
from sim.engines.plan import Assignment, Plan
from sim.engines.prewarm import find_fan_outs
from sim.groups import find_roots
from sim.notes import Note, make_note
from sim.policy import Part, Rule
from sim.studies.advice.reordering import find_misplaced_blocks, move_block
from sim.studies.advice.scenario_changes import list_scenario_changes
from sim.studies.advice.variant import LayoutChange, LayoutVariant
from sim.traffic.log_edits import find_layer_nodes
from sim.workload import Workload

_MIN_SHARE_OF_MINIMUM = 0.25
"""A prefix under this share of the model's minimum would be mostly padding."""


def list_changes(variant: LayoutVariant) -> Iterator[LayoutChange]:
    source, sample = variant.source, variant.sample
    if source.scenario:
        yield from list_scenario_changes(variant, source.scenario)
    elif sample.workload.markers:
        yield from _list_block_changes(variant)
    yield from list_padding_changes(variant)
    rules = source.provider.rules
    if not sample.index.is_within_lookback.all():
        edit = make_note("mark_previous_turn", lookback=rules.lookback)
        changed = replace(variant.with_edit(_mark_previous_turn), marks_previous_turn=True)
        yield LayoutChange("lookback", [edit], changed)
    if np.any(sample.workload.workspace != sample.workload.workspace[:1]):
        changed = variant.with_workload_edit(_merge_workspaces)
        yield LayoutChange("routing", [make_note("use_one_workspace")], changed)
    if source.client.may_fan_out and not (source.client.batched_classes or variant.prewarms):
        assignment = Assignment.from_rule(Rule((Part(rules.tiers[0]),)), sample.workload)
        if len(find_fan_outs(Plan(sample.index, assignment))):
            yield LayoutChange("prewarm", [make_note("prewarm")], replace(variant, prewarms=True))


def list_padding_changes(variant: LayoutVariant) -> Iterator[LayoutChange]:
    tree, padding = variant.sample.workload.tree, _compute_padding(variant.sample)
    if padding.any():
        edit = make_note(
            "pad_prefix",
            layer=tree.layers[tree.layer[np.argmax(padding)]],
            tokens=int(padding.max()),
            varies=len(np.unique(padding[padding > 0])) > 1,
        )
        yield LayoutChange("minimum", [edit], variant.with_edit(_pad_prefixes))


def _list_block_changes(variant: LayoutVariant) -> Iterator[LayoutChange]:
    workload, tree = variant.sample.workload, variant.sample.workload.tree
    for block in find_misplaced_blocks(workload):
        node = block.versions[0]
        edit = make_note(
            "move_block",
            number=int(tree.depth[node]) + 1,
            layer=tree.layers[tree.layer[node]],
            version_count=len(block.versions),
            stable_layers=list(dict.fromkeys(tree.layers[tree.layer[n[0]]] for n in block.stable)),
        )
        moved = variant.with_workload_edit(partial(move_block, block=block))
        yield LayoutChange("order", [edit], moved.with_edit(_replace_markers))
    if workload.markers and workload.markers.ttls:
        changed = variant.with_edit(_replace_markers)
        yield LayoutChange("breakpoints", [_describe_markers(changed.sample.workload)], changed)


def _describe_markers(workload: Workload) -> Note:
    markers = workload.markers
    assert markers
    closing_requests = markers.request[markers.closing]
    return make_note(
        "place_breakpoints",
        on_shared=not markers.closing.all(),
        on_last_block=bool(len(closing_requests)),
        on_previous_turn=len(np.unique(closing_requests)) < len(closing_requests),
    )


def _replace_markers(sample: TrafficSlice) -> TrafficSlice:
    return replace(sample, workload=place_markers(sample.workload, sample.cache))


def _compute_padding(sample: TrafficSlice) -> Ints:
    """Return, for each root, the tokens that bring every shared prefix under it to the minimum."""
    workload, minimum, tree = sample.workload, sample.index.min_tokens, sample.workload.tree
    padding = np.zeros(len(tree), dtype=np.int64)
    if len(tree) and tree.length.min() < minimum.max(initial=0):
        shared = find_layer_nodes(tree, has_history=True)[workload.prefix]
        length = tree.get_lengths(shared)
        rows = np.flatnonzero((length < minimum) & (length >= _MIN_SHARE_OF_MINIMUM * minimum))
        np.maximum.at(padding, find_roots(tree.parent)[shared[rows]], (minimum - length)[rows])
    return padding


def _pad_prefixes(sample: TrafficSlice) -> TrafficSlice:
    workload, tree = sample.workload, sample.workload.tree
    padding = _compute_padding(sample)[find_roots(tree.parent)]
    added = take_rows(np.append(padding, 0), workload.prefix)
    tree = replace(tree, length=tree.length + padding)
    prompt, cached = workload.prompt + added, workload.cached + added
    return replace(sample, workload=replace(workload, tree=tree, prompt=prompt, cached=cached))


def _mark_previous_turn(sample: TrafficSlice) -> TrafficSlice:
    """Return `sample` with a breakpoint on each previous turn, which replaces the lookback."""
    rules = sample.cache.rules
    rules = replace(rules, lookback=None, max_breakpoints=rules.max_breakpoints - 1)
    return replace(sample, cache=replace(sample.cache, rules=rules))


def _merge_workspaces(workload: Workload) -> Workload:
    return replace(workload, workspace=make_constant(0, len(workload)))

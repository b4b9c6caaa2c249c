"""Changes to a scenario's layers that might pay. A simulation decides whether they do."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sim.arrays import take_rows
from sim.errors import InputError
from sim.notes import make_note
from sim.studies.advice.variant import LayoutChange, LayoutVariant
from sim.traffic import EVERY_REQUEST, Layer, Scenario, Traffic
from sim.workload import Workload


def list_scenario_changes(variant: LayoutVariant, scenario: Scenario) -> Iterator[LayoutChange]:
    all_layers = [layer for traffic in scenario.traffic for layer in traffic.prefix]
    layers = {layer.key: layer for layer in all_layers}.values()
    for layer in layers:
        if layer.changes_every == EVERY_REQUEST:
            yield _move_to_tail(variant, scenario, layer)
        elif layer.changes_every and (
            moved := _map_classes(scenario, partial(_move_later, layer.key))
        ):
            edit = make_note("move_layer_later", layer=layer.name)
            yield LayoutChange("order", [edit], variant.with_scenario(moved))
    yield from _unmark_tails(variant, scenario)
    unmarked_keys = {layer.key for layer in all_layers if not layer.breakpoint}
    for layer in layers:
        if layer.key in unmarked_keys and (marked := _mark_layers(scenario, {layer.key})):
            edit = make_note("mark_layer", layer=layer.name)
            yield LayoutChange("breakpoints", [edit], variant.with_scenario(marked))
    if sticky := _map_classes(scenario, _use_sticky_routing):
        edit = make_note("use_sticky_routing")
        yield LayoutChange("routing", [edit], variant.with_scenario(sticky))


def _move_to_tail(variant: LayoutVariant, scenario: Scenario, volatile: Layer) -> LayoutChange:
    """Move `volatile` past the last breakpoint, where it invalidates nothing."""

    def is_volatile(layer: Layer) -> bool:
        return layer.key == volatile.key and layer.changes_every == EVERY_REQUEST

    def list_other_layers(traffic: Traffic) -> list[Layer]:
        return [layer for layer in traffic.prefix if not is_volatile(layer)]

    def add_tail(workload: Workload) -> Workload:
        return replace(workload, prompt=workload.prompt + take_rows(sizes, workload.class_index))

    classes = scenario.traffic
    volatile_layers = (filter(is_volatile, traffic.prefix) for traffic in classes)
    sizes = np.array([sum(round(layer.mean_tokens) for layer in row) for row in volatile_layers])
    affected = [traffic for traffic in classes if any(map(is_volatile, traffic.prefix))]
    moved = _map_classes(scenario, lambda c: c.replace(prefix=list_other_layers(c))) or scenario
    last_keys = {layer.key for traffic in affected for layer in list_other_layers(traffic)[-1:]}
    marked = _mark_layers(moved, last_keys) or moved
    changed = variant.with_scenario(marked).with_workload_edit(add_tail)
    if all(is_volatile(traffic.prefix[-1]) and traffic.turns is None for traffic in affected):
        edit = make_note("mark_before_layer", layer=volatile.name)
        return LayoutChange("breakpoints", [edit], changed)
    return LayoutChange("order", [make_note("move_layer_to_tail", layer=volatile.name)], changed)


def _unmark_tails(variant: LayoutVariant, scenario: Scenario) -> Iterator[LayoutChange]:
    classes = [traffic for traffic in scenario.traffic if traffic.breakpoint_on_tail]
    if not classes:
        return
    if unmarked := _map_classes(scenario, lambda c: c.replace(breakpoint_on_tail=False)):
        layers = [layer for c in classes for layer in c.prefix[-1:] if not layer.breakpoint]
        edit = make_note("unmark_tail", layers=list(dict.fromkeys(layer.name for layer in layers)))
        marked = _mark_layers(unmarked, {layer.key for layer in layers}) or unmarked
        yield LayoutChange("breakpoints", [edit], variant.with_scenario(marked))


def _move_later(key: str, traffic: Traffic) -> Traffic:
    """Move the layer with `key` after the last layer that changes less often."""
    layers = list(traffic.prefix)
    index = next((index for index, layer in enumerate(layers) if layer.key == key), None)
    if index is None:
        return traffic
    duration = layers[index].version_duration
    stable_indexes = [i for i, layer in enumerate(layers) if layer.version_duration > duration]
    if (last_index := max(stable_indexes, default=index)) <= index:
        return traffic
    layers.insert(last_index, layers.pop(index))
    # In the new order, the layers' TTLs could grow along the prompt.
    return traffic.replace(prefix=[layer.replace(ttl=None) for layer in layers])


def _use_sticky_routing(traffic: Traffic) -> Traffic:
    can_be_rerouted = traffic.turns is not None and traffic.workspaces > 1
    return traffic.replace(routing="sticky") if can_be_rerouted else traffic


def _mark_layers(scenario: Scenario, keys: set[str]) -> Scenario | None:
    def mark_layer(layer: Layer) -> Layer:
        is_selected = layer.key in keys and layer.changes_every != EVERY_REQUEST
        return layer.replace(breakpoint=True) if is_selected and not layer.breakpoint else layer

    return _map_classes(scenario, lambda c: c.replace(prefix=list(map(mark_layer, c.prefix))))


def _map_classes(scenario: Scenario, edit: Callable[[Traffic], Traffic]) -> Scenario | None:
    """Return `scenario` with every class edited, or None if that is no change or is invalid."""
    classes = tuple(map(edit, scenario.traffic))
    try:
        return None if classes == tuple(scenario.traffic) else scenario.replace(traffic=classes)
    except InputError:  # two different layers with one name would now have the same position
        return None

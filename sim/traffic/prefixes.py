"""The prefix tree of generated requests, with a node for each prefix that occurs."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from sim.arrays import Ints, factorize, make_constant, take_rows
from sim.groups import rank_keys
from sim.traffic.classes import EVERY_REQUEST
from sim.traffic.columns import add_offset, concatenate_columns, find_range
from sim.traffic.requests import ClassRequests, LayerTexts
from sim.workload import NONE, PrefixTree

_LayerPath = tuple[str, ...]


def build_prefix_tree(
    classes: Sequence[ClassRequests], alternative_index: int | None = None
) -> tuple[PrefixTree, list[Ints]]:
    """Return the tree and, for each of `classes`, the last shared node of every request.

    `alternative_index` selects among the `alternatives` of each layer.
    """
    texts = [requests.get_texts(alternative_index) for requests in classes]
    class_indexes_by_path: dict[_LayerPath, list[int]] = {}
    for class_index, requests in enumerate(classes):
        for path in requests.traffic.paths:
            class_indexes_by_path.setdefault(path, []).append(class_index)
    layer_names = {
        layer.key: layer.name for requests in classes for layer in requests.traffic.prefix
    }
    layer_indexes = {key: index for index, key in enumerate(layer_names)}
    last_nodes = [make_constant(NONE, requests.row_count) for requests in classes]
    tables: dict[_LayerPath, dict[str, Any]] = {}
    first_nodes: dict[_LayerPath, int] = {}
    node_count = 0
    for path, class_indexes in class_indexes_by_path.items():
        members = [classes[index] for index in class_indexes]
        path_texts = [texts[index][: len(path)] for index in class_indexes]
        parents = concatenate_columns([last_nodes[index] for index in class_indexes])
        nodes, table = _build_layer_nodes(path_texts, parents, layer_indexes)
        if parent_path := path[:-1]:
            parent_rows = table["parent"] - first_nodes[parent_path]
            table["length"] = table["length"] + tables[parent_path]["length"][parent_rows]
        tables[path], first_nodes[path] = table, node_count
        nodes = add_offset(nodes, node_count)
        for index, requests in zip(class_indexes, members, strict=True):
            last_nodes[index], nodes = nodes[: requests.row_count], nodes[requests.row_count :]
        node_count += len(table["parent"])
    if not tables:
        return PrefixTree.build(), last_nodes
    columns: dict[str, Any] = {
        name: concatenate_columns([table[name] for table in tables.values()])
        for name in next(iter(tables.values()))
    }
    return PrefixTree.build(**columns, layers=tuple(layer_names.values())), last_nodes


def _build_layer_nodes(
    classes: Sequence[Sequence[LayerTexts]], parents: Ints, layer_indexes: dict[str, int]
) -> tuple[Ints, dict[str, Any]]:
    """Return each request's node in the last layer of a path, and the node table.

    `classes` has the texts along that path for each class that shares it. Nodes are numbered from
    zero, and the table's `length` excludes the preceding layers.
    """
    path = [texts.layer for texts in classes[0]]
    variants, versions, tokens = map(
        concatenate_columns, zip(*(c[-1][1:] for c in classes), strict=True)
    )
    is_private = any(layer.changes_every == EVERY_REQUEST for layer in path)
    if is_private:
        nodes = rows = np.arange(len(parents))
    else:
        nodes, rows = _factorize_rows([parents, versions, variants])
    fastest_changing = min(
        (layer for layer in path if layer.changes_every),
        key=attrgetter("version_duration"),
        default=None,
    )
    constants = {
        "depth": len(path) - 1,
        "layer": layer_indexes[path[-1].key],
        "marked": path[-1].breakpoint,
        "changed": layer_indexes[fastest_changing.key] if fastest_changing else NONE,
        "private": is_private,
    }
    return nodes, {
        "parent": take_rows(parents, rows),
        "length": take_rows(tokens, rows),
        **{name: np.broadcast_to(value, rows.shape) for name, value in constants.items()},
    }


def _factorize_rows(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Return each row's rank among the distinct rows of `columns`, and one row for each rank."""
    row_count = len(columns[0])
    keys, key_span = make_constant(0, row_count), 1
    for column in columns:
        low, high = find_range(column)
        if low < high:
            digits, radix = add_offset(column, -low), high - low + 1
            if key_span * radix >= 2**62:
                keys, digits = rank_keys(keys), rank_keys(digits)
                key_span = radix = row_count
            keys = digits if key_span == 1 else keys * radix + digits
            key_span *= radix
    if key_span == 1:
        return keys, np.zeros(min(1, row_count), dtype=np.int64)
    # `rank_keys` is faster for sparse keys.
    ranks = factorize(keys)[1] if key_span <= 4 * row_count else rank_keys(keys)
    rows = np.empty(int(ranks.max()) + 1, dtype=np.int64)
    rows[ranks] = np.arange(row_count)
    return ranks, rows

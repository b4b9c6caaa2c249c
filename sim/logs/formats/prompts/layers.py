"""Naming the layers of a prompt, and finding the layer that a request changed."""

import numpy as np

from sim.arrays import Ints
from sim.logs.formats.prompts.blocks import BlockColumns
from sim.logs.formats.prompts.paths import PromptPaths
from sim.logs.keys import Factorizer
from sim.logs.log import MESSAGES, SYSTEM, TOOLS
from sim.workload import NONE

_NAMED_DEPTH_COUNT = 4
_MAX_ID_NAMES = 50
_LAYER_BY_BLOCK_TYPE = {
    **dict.fromkeys(("tool", "tools", "tool_definition"), TOOLS),
    "system": SYSTEM,
    **dict.fromkeys(("tool_use", "tool_result", "thinking", "redacted_thinking"), MESSAGES),
}


def find_first_siblings(paths: PromptPaths, model: Ints) -> Ints:
    """Return each node's earliest sibling, or itself. Roots are siblings only within a `model`."""
    root_key = len(paths.parent) + model[paths.first_request]
    sibling_key = np.where(paths.parent == NONE, root_key, paths.parent)
    _, first_nodes, key_index = np.unique(sibling_key, return_index=True, return_inverse=True)
    return first_nodes[key_index]


def assign_layers(
    paths: PromptPaths, columns: BlockColumns, node_block: Ints, first_sibling: Ints
) -> tuple[Ints, tuple[str, ...]]:
    """Return each node's layer index, and the layer names.

    `node_block` is each node's block in `columns`. An early block that states no layer is named
    by its id. If it is never reused, it takes the id of the block that it replaced, so that a
    thousand questions form one layer.
    """
    stated_names = [
        block.layer or _LAYER_BY_BLOCK_TYPE.get(block.type, "") for block in columns.attribute_sets
    ]
    attributes, content = columns.attributes[node_block], columns.content[node_block]
    names = Factorizer[str]()
    layer = names.encode_values(name or MESSAGES for name in stated_names)[attributes]
    needs_name = np.array([not name for name in stated_names])[attributes]
    needs_name &= paths.depth < _NAMED_DEPTH_COUNT

    use_counts = np.bincount(paths.node)
    name_content = np.where(use_counts > 1, content, content[first_sibling])
    weights = np.bincount(name_content[needs_name], use_counts[needs_name], len(columns.contents))
    frequent = np.argsort(-weights, kind="stable")[:_MAX_ID_NAMES]
    layer_by_content = np.full(len(weights), NONE)
    layer_by_content[frequent] = names.encode_values(
        str(columns.contents[code][0])[:40] for code in frequent.tolist()
    )
    id_layer = layer_by_content[name_content]
    id_layer = np.where(id_layer != NONE, id_layer, layer_by_content[content[first_sibling]])
    layer = np.where(needs_name & (id_layer != NONE), id_layer, layer)

    used_layers, first_nodes, layer_index = np.unique(layer, return_index=True, return_inverse=True)
    order, all_names = np.lexsort((first_nodes, paths.depth[first_nodes])), names.list_values()
    return np.argsort(order)[layer_index], tuple(all_names[code] for code in used_layers[order])


def find_changed_layers(paths: PromptPaths, layer: Ints, first_sibling: Ints) -> Ints:
    """Return the layer at which the request that created each node replaced a block, or NONE."""
    first_new_node = np.searchsorted(paths.first_request, paths.first_request)
    return np.where(first_sibling[first_new_node] != first_new_node, layer[first_new_node], NONE)

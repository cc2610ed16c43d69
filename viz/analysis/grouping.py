"""Partitioning of a graph's nodes into groups, and accumulation of the gradients between groups."""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from autograd import Value, topological_order
from viz.analysis.gradient_graph import GradientGraph, compute_contribution, has_label
from viz.analysis.neuron_matching import NeuronApplication

# Per level: up to this many leaves, labeled leaves, or operations outside any neuron remain singleton groups.
MAX_SINGLETONS = {"neuron": 10, "layer": 3}
MAX_LAYER_GROUPS = 24
DEPTH_BUCKET_COUNT = 8


@dataclass(eq=False)
class NodeGroup:
    """The nodes that are drawn as one Graphviz node, and the neuron applications among them."""

    nodes: list[Value] = field(default_factory=list)
    applications: list[NeuronApplication] = field(default_factory=list)

    @property
    def is_singleton(self) -> bool:
        return len(self.nodes) == 1 and not self.applications


def has_only_singletons(graph: GradientGraph, level: str) -> bool:
    """Return whether `level` leaves every node of `graph` in a group of its own."""
    return level == "op" or (level == "neuron" and not graph.applications)


def group_nodes(graph: GradientGraph, level: str) -> list[NodeGroup]:
    """Partition the nodes of `graph` by `level`. For "layer", the group count is bounded for any graph."""
    if has_only_singletons(graph, level):
        return [NodeGroup([node]) for node in graph.nodes]
    # Depth counts layers, so the rows of a batch share a group while the steps of a recurrent network do not.
    # With no layers, it counts operations.
    depths = _compute_depths(graph.nodes, {application.dot for application in graph.applications} or set(graph.nodes))
    if graph.applications:
        groups = _group_by_depth(graph, level, depths, merge_layers=False)
        if level == "neuron" or len(groups) <= MAX_LAYER_GROUPS:
            return groups
    max_depth = depths[graph.root] or 1
    buckets = {node: max(depth - 1, 0) * DEPTH_BUCKET_COUNT // max_depth for node, depth in depths.items()}
    return _group_by_depth(graph, level, buckets, merge_layers=True)


def _compute_depths(nodes: Sequence[Value], counted: Container[Value]) -> dict[Any, int]:
    """Return, for each node, the maximum number of operations in `counted` on any path to it."""
    depths: dict[Any, int] = {}
    for node in nodes:
        depths[node] = max(map(depths.get, node.operands, repeat(0)), default=0) + (bool(node.op) and node in counted)
    return depths


def _group_by_depth(graph: GradientGraph, level: str, depths: dict[Any, int], merge_layers: bool) -> list[NodeGroup]:
    groups: dict[Hashable, NodeGroup] = {}
    keys: dict[Value, Hashable] = {}
    for application in graph.applications:
        subkey = () if merge_layers else (application.layer, application.index if level == "neuron" else None)
        key = (depths[application.dot], *subkey)
        keys.update(dict.fromkeys((application.dot, application.weighted_sum, application.output), key))
        if key not in groups:
            groups[key] = NodeGroup()
        groups[key].applications.append(application)
        if not all(map(keys.__contains__, application.parameters)):  # shared parameters belong to their first use
            keys.update({p: key for p in application.parameters if p not in keys})

    ungrouped = [node for node in graph.nodes if node not in keys and node is not graph.root]
    leaves = [node for node in ungrouped if node.op is None]
    singletons: set[Value] = set()
    for category in (leaves, [*filter(has_label, leaves)], [node for node in ungrouped if node.op is not None]):
        if len(category) <= MAX_SINGLETONS[level]:
            singletons.update(category)
    # Nodes that no neuron depends on, such as the loss and its penalty, are grouped after the network.
    upstream = set(topological_order(application.dot for application in graph.applications) or graph.nodes)
    for node in ungrouped:
        if node not in singletons:
            is_upstream = node in upstream
            keys[node] = ("leaves", is_upstream) if node.op is None else (depths[node] if is_upstream else -1,)

    for node in graph.nodes:
        groups.setdefault(keys.get(node, id(node)), NodeGroup()).nodes.append(node)
    indices = {node: i for i, node in enumerate(graph.nodes) if node.op is not None}
    return sorted(
        groups.values(),
        key=lambda group: indices.get(group.applications[0].dot if group.applications else group.nodes[-1], -1),
    )


def sum_contributions(
    graph: GradientGraph, groups: Sequence[NodeGroup]
) -> dict[tuple[NodeGroup, NodeGroup], dict[Value, float]]:
    """Map each (operand group, user group) pair to the gradient that the second contributes to each operand node."""
    group_by_node: dict[Any, NodeGroup] = {node: group for group in groups for node in group.nodes}
    sums_by_pair: dict[tuple[NodeGroup, NodeGroup], dict[Value, float]] = {}
    for group in groups:
        members = {*group.nodes}.union(*(application.parameters for application in group.applications))
        for user in group.nodes:
            gradient = graph.gradients.get(user)
            for operand, derivative in zip(user.operands, user.local_derivatives()):
                if operand not in members and isinstance(operand, Value):
                    sums = sums_by_pair.setdefault((group_by_node[operand], group), {})
                    sums[operand] = sums.get(operand, 0.0) + (compute_contribution(user, derivative, gradient) or 0.0)
    return sums_by_pair

"""Drawing of a computation graph: a Graphviz node for each value, neuron or layer, and an edge for each use."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from autograd import Value
from viz.analysis.gradient_graph import GradientGraph, compute_rms
from viz.analysis.grouping import NodeGroup, group_nodes, has_only_singletons, sum_contributions
from viz.dot import style
from viz.dot.nodes import NodeLabel, build_label, format_as_bar, format_as_table, format_subtitle
from viz.dot.render import Digraph
from viz.formatting import format_count, format_number, format_sum


class SizeLimits(NamedTuple):
    """Upper bounds on the size of a drawing."""

    group_count: int
    edge_count: int
    edge_length: int  # in ranks, summed over all edges; it dominates Graphviz's layout time


LEVELS = ("op", "neuron", "layer")
AUTO_LIMITS = SizeLimits(48, 160, 600)
HARD_LIMITS = SizeLimits(400, 1500, 5000)
MAX_LABELED_EDGES = 24
MAX_HORIZONTAL_RANKS = 10  # a graph with more ranks is laid out top to bottom


@dataclass
class DisplayEdge:
    """A drawn edge from the operands in `tail` to their users in `head`."""

    tail: NodeGroup
    head: NodeGroup
    contribution: float | None
    text: str
    operand: Value | None  # the node that receives `contribution`, or None if that is a root mean square

    @property
    def signed(self) -> bool:
        return self.operand is not None


Labels: TypeAlias = dict[NodeGroup, NodeLabel]
Elements: TypeAlias = tuple[Labels, list[DisplayEdge]]


def draw(root: Value, level: str = "auto") -> Digraph:
    """Draw the graph that computed `root`, with its gradients if a backward pass has reached `root`.

    Args:
        root: The output of the computation, such as a loss.
        level: What one box represents: "op" (a Value), "neuron" or "layer". "auto" selects the finest readable level.

    Returns:
        A `graphviz.Digraph`, which a notebook displays and `save` writes to a file.

    Raises:
        ValueError: `level` is "op" or "neuron", and the drawing is too large to lay out.

    Example:
        x = Value(3.0, label="x")
        y = x * x
        y.backward()
        viz.save(viz.draw(y), "square.svg")
    """
    if level not in (*LEVELS, "auto"):
        raise ValueError(f'level must be "auto", "op", "neuron" or "layer", but is {level!r:.60}.')
    graph = GradientGraph(root)
    if level == "auto":
        candidates = (
            (name, elements) for name in LEVELS if (elements := _try_build_elements(graph, name, AUTO_LIMITS))
        )
        level, (labels, edges) = next(candidates)
    else:
        labels, edges = build_elements(graph, level, hint='Use level="auto", or draw a subgraph.')
    return build_digraph(graph, level, labels, edges)


def build_elements(graph: GradientGraph, level: str, hint: str) -> Elements:
    """Return the labels and edges of `graph` at `level`. Above HARD_LIMITS, raise a ValueError that ends in `hint`."""
    if elements := _try_build_elements(graph, level, HARD_LIMITS):
        return elements
    raise ValueError(
        f'At level "{level}", this graph of {format_count(len(graph.nodes), "value")} exceeds the limit of '
        f"{HARD_LIMITS.group_count} boxes, {HARD_LIMITS.edge_count:,} edges, "
        f"or {HARD_LIMITS.edge_length:,} columns of total edge length. {hint}"
    )


def _try_build_elements(graph: GradientGraph, level: str, limits: SizeLimits) -> Elements | None:
    if has_only_singletons(graph, level) and len(graph.nodes) > limits.group_count:
        return None
    groups = group_nodes(graph, level)
    if len(groups) > limits.group_count:
        return None
    edges = _build_edges(graph, groups, edge_per_use=level != "layer")
    # "layer" has no coarser level to fall back to.
    if level != "layer" and (len(edges) > limits.edge_count or _estimate_edge_length(edges) > limits.edge_length):
        return None
    return _build_labels(graph, groups, edges), edges


def _compute_min_ranks(pairs: Sequence[tuple[NodeGroup, NodeGroup]]) -> dict[NodeGroup, int]:
    """Return the longest-path rank of each group, given (tail, head) `pairs` in topological order."""
    ranks: dict[NodeGroup, int] = defaultdict(int)
    for tail, head in pairs:
        ranks[head] = max(ranks[head], ranks[tail] + 1)
    return ranks


def _assign_ranks(edges: Sequence[DisplayEdge]) -> dict[NodeGroup, int]:
    """Give each operation its minimum rank, and each input the rank just before its first use."""
    ranks = _compute_min_ranks([(edge.tail, edge.head) for edge in edges])
    for group in {edge.tail for edge in edges} - {edge.head for edge in edges}:
        ranks[group] = min(ranks[edge.head] for edge in edges if edge.tail is group) - 1
    return ranks


def _estimate_edge_length(edges: Sequence[DisplayEdge]) -> int:
    """Return the total length of `edges` in ranks: the smaller of ranking from the sources and from the sink."""
    pairs = [(edge.tail, edge.head) for edge in edges]
    rankings = _compute_min_ranks(pairs), _compute_min_ranks([(head, tail) for tail, head in reversed(pairs)])
    return min(sum(abs(ranks[head] - ranks[tail]) for tail, head in pairs) for ranks in rankings)


def _build_edges(graph: GradientGraph, groups: Sequence[NodeGroup], edge_per_use: bool) -> list[DisplayEdge]:
    """Return one edge per connected pair of `groups`. With `edge_per_use`, two singletons get one for each use."""
    singletons = {group.nodes[0]: group for group in groups if group.is_singleton and edge_per_use}
    edges = [
        DisplayEdge(singletons[edge.operand], head, edge.contribution, edge.format_contribution(), edge.operand)
        for user, head in singletons.items()
        for edge in graph.compute_in_edges(user)
        if edge.operand in singletons
    ]
    for (tail, head), sums in sum_contributions(graph, groups).items():
        if not (edge_per_use and tail.is_singleton and head.is_singleton):
            if len(sums) == 1:
                ((operand, total),) = sums.items()
                edges.append(DisplayEdge(tail, head, total, f"contributes {format_number(total)}", operand))
            else:
                rms = compute_rms(sums.values())
                text = f"{len(sums):,} gradients of size {format_number(rms, 3)}"
                edges.append(DisplayEdge(tail, head, rms, text, None))
    indices = {group: i for i, group in enumerate(groups)}
    return sorted(edges, key=lambda edge: indices[edge.head])


def build_digraph(graph: GradientGraph, level: str, labels: Labels, edges: Sequence[DisplayEdge]) -> Digraph:
    """Lay out the `labels` and `edges` of `graph` at `level`. Label i gets the SVG id `n{i}`, and edge i `e{i}`."""
    ids = {group: f"n{i}" for i, group in enumerate(labels)}
    ranks = _assign_ranks(edges)
    is_chart, is_network = level == "layer", level == "neuron" and bool(graph.applications)
    is_small = len(edges) <= MAX_LABELED_EDGES and not is_chart
    has_edge_labels = is_small and graph.has_gradients and not is_network
    is_vertical = is_chart or max(ranks.values(), default=0) >= MAX_HORIZONTAL_RANKS
    digraph = style.create_digraph(
        rankdir="TB" if is_vertical else "LR",
        nodesep="0.18",
        ranksep="0.2" if has_edge_labels or is_chart else "0.5" if is_vertical else "0.7",
    )
    if len(labels) > AUTO_LIMITS.group_count:  # fewer iterations keep the layout time within seconds
        digraph.attr(nslimit="2", mclimit="0.2")
    has_straight_edges = is_network and not is_vertical and all(ranks[e.head] == ranks[e.tail] + 1 for e in edges)
    if has_straight_edges:  # no edge needs routing around a node
        digraph.attr(splines="line")

    log_range, title_width = _compute_log_range(labels.values()), _estimate_title_width(labels.values())
    for group, label in labels.items():
        lines = [label.name + (label.full_title or label.title), format_subtitle(label)]
        if label.gradient is not None:
            terms = f" = {format_sum(label.terms)}" if 1 < len(label.terms) <= 20 else ""
            lines.append(f"grad {label.gradient_text}{terms}")
        tooltip = style.format_tooltip(*lines, *label.tooltip_lines)
        markup = format_as_bar(label, log_range, title_width) if is_chart else format_as_table(label)
        attributes = {"ordering": "out"} if is_network and group.applications else {}
        digraph.node(ids[group], markup, id=ids[group], tooltip=tooltip, **attributes)

    scale, visited_tails = style.find_max_magnitude(edge.contribution for edge in edges), set()
    for i, edge in enumerate(edges):
        lines, attributes = [f"{labels[edge.tail].name} → {labels[edge.head].name}"], {}
        if graph.has_gradients:
            lines.append(edge.text)
            max_width = 3.6 if len(edges) < 60 else 2.8
            attributes = style.get_edge_style(edge.contribution, scale, max_width, edge.signed)
        if has_edge_labels:
            cell = style.format_cell(style.format_text(edge.text, attributes["color"]))
            attributes["label"] = f"<{style.format_table([[cell]], cellpadding=3)}>"
        if is_small:  # otherwise Graphviz may put a node between two ranks
            attributes["minlen"] = str(max(ranks[edge.head] - ranks[edge.tail], 1))
        if is_chart and edge.tail not in visited_tails:  # a straight edge to the nearest user aligns the bars
            attributes["weight"] = "100"
        if has_straight_edges and edge.head.applications:
            attributes |= {"tailport": "e", "headport": "w", "arrowhead": "none"}
        visited_tails.add(edge.tail)
        digraph.edge(ids[edge.tail], ids[edge.head], id=f"e{i}", tooltip=style.format_tooltip(*lines), **attributes)

    notes = _build_legend_notes(graph, level, labels, has_edge_labels)
    style.add_legend(digraph, _build_legend_entries(graph, labels, edges), notes)
    return digraph


def _build_labels(graph: GradientGraph, groups: Sequence[NodeGroup], edges: Sequence[DisplayEdge]) -> Labels:
    hidden = {node for g in groups if not g.is_singleton and len(g.applications) != 1 for node in g.nodes}
    labels = {group: build_label(graph, group, hidden) for group in groups}
    for edge in edges:
        label = labels[edge.tail]
        label.inactive = label.inactive and not edge.contribution  # nonzero contributions may sum to 0
        if graph.has_gradients and edge.contribution is not None and edge.signed and edge.operand is label.node:
            label.terms.append(edge.contribution)
    for edge in edges:
        if not edge.signed:  # it aggregates some of the terms, so the list is incomplete
            labels[edge.tail].terms.clear()
    return labels


def _compute_log_range(labels: Collection[NodeLabel]) -> tuple[float, float]:
    """Return the log10 of the bar axis limits. They span at least four decades, so as not to exaggerate differences."""
    gradients = (label.gradient for label in labels)
    exponents = [math.log10(abs(gradient)) for gradient in gradients if gradient and math.isfinite(gradient)] or [0]
    low, high = min(exponents), max(exponents)
    return min(high - 4, low - 0.1 * (high - low)), high


def _estimate_title_width(labels: Collection[NodeLabel]) -> int:
    """Return the width of the widest title, in points. A common width aligns the bars."""
    widths = (max(7.7 * len(label.name + label.title), 5.6 * len(format_subtitle(label))) for label in labels)
    return 16 + round(max(widths))


def _build_legend_entries(graph: GradientGraph, labels: Labels, edges: Sequence[DisplayEdge]) -> list[tuple[str, str]]:
    if not graph.has_gradients:
        return []
    descriptions = {
        style.POSITIVE: "positive",
        style.NEGATIVE: "negative",
        style.UNSIGNED: "size of several",
        style.INACTIVE: "no gradient",
        style.NONFINITE: "nan or inf",
    }
    used_colors = {style.get_color(edge.contribution, edge.signed) for edge in edges}
    used_colors |= {label.gradient_color for label in labels.values()}
    return [(color, description) for color, description in descriptions.items() if color in used_colors]


def _build_legend_notes(graph: GradientGraph, level: str, labels: Labels, has_edge_labels: bool) -> list[str]:
    notes = []
    if not graph.has_gradients:
        notes.append("No backward pass yet: call .backward() to see the gradients.")
    elif level == "layer":
        qualifier = ", for a layer over its parameters" * bool(graph.applications)
        notes.append(f"Bars: gradient size on a log scale (root mean square{qualifier}).")
    elif has_edge_labels:
        notes.append("Each edge carries back: local derivative × incoming gradient = contribution.")
        notes.append("Width shows a contribution's size. A value's gradient is the sum of its contributions.")
    else:
        notes.append("An edge's width shows the gradient that it carries back. Hover for the numbers.")
    if any(not label.signed for label in labels.values()) and graph.has_gradients and level != "layer":
        notes.append("Grad size is the root mean square, over a neuron's parameters or a box's values.")
    if any(label.stored_grad for label in labels.values()):
        notes.append("grad is what this pass gives. Where .grad holds something else, as after two passes, both show.")
    if len(labels) < len(graph.nodes):
        criterion = level if graph.applications else "depth"
        box_count = "1 box" if len(labels) == 1 else f"{len(labels)} boxes"
        notes.append(f"{len(graph.nodes):,} values folded by {criterion} into {box_count}.")
    return notes

"""An HTML page that steps through the forward and the backward pass.

All values and captions are computed here. The page's script only toggles their visibility.
"""

import html
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template

from autograd import Value, total
from viz.analysis.gradient_graph import Edge, GradientGraph
from viz.analysis.neuron_matching import get_op_name
from viz.dot.graph import build_digraph, build_elements
from viz.dot.nodes import format_nonfinite_warning
from viz.dot.render import render_graph
from viz.formatting import format_label, format_list, format_number, format_operand, format_operation, format_sum


@dataclass(frozen=True)
class Explorer:
    """The result of `explore`, which a notebook displays inline.

    Attributes:
        html: The source of the page.
        path: The file that it was written to, or None.
    """

    html: str = field(repr=False)
    path: Path | None

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 560px; border: 1px solid #d5dae0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass
class Step:
    """One state of the page. `focus` and `reveal` hold the ids of the SVG elements to highlight and to unhide."""

    phase: str
    caption: str
    arithmetic: str
    focus: list[str]
    reveal: list[str]


def explore(root: Value, path: str | os.PathLike[str] | None = None) -> Explorer:
    """Build a self-contained HTML page that steps through the forward and the backward pass of `root`.

    Args:
        root: The output of the computation. It needs no backward pass.
        path: The output file. If None, no file is written.

    Returns:
        An `Explorer`, which a notebook displays inline.

    Raises:
        ValueError: The graph is too large to lay out with one box per Value.
        ImportError: Neither the `dot` program nor the extra "render" is installed.

    Example:
        viz.explore(loss, "backprop.html")
    """
    graph = GradientGraph(root, cotangent=1.0)
    labels, edges = build_elements(graph, "op", hint="Explore a subgraph, or use viz.draw, which folds large graphs.")
    for i, label in enumerate(labels.values()):
        label.element_id = f"n{i}"
        label.stored_grad, label.inactive = "", False  # the page shows its own pass, step by step
        label.terms.reverse()  # into the accumulation order of the backward pass
    svg = render_graph(build_digraph(graph, "op", labels, edges), "svg").decode()

    steps = [asdict(step) for step in _StepBuilder(graph).build_steps()]
    page = Template(_read_asset("explore.html")).substitute(
        title=html.escape(graph.get_name(root)),
        style=_read_asset("explore.css"),
        script=_read_asset("explore.js"),
        svg=svg[svg.index("<svg") :],
        steps=json.dumps(steps).replace("<", "\\u003c"),  # otherwise a label could close the script element
    )
    if path is not None:
        Path(path).write_text(page, encoding="utf-8")
    return Explorer(page, None if path is None else Path(path))


def _read_asset(name: str) -> str:
    return (files("viz.chain_rule") / "page" / name).read_text(encoding="utf-8")


class _StepBuilder:
    def __init__(self, graph: GradientGraph) -> None:
        self.graph = graph
        self.in_edges = {node: graph.compute_in_edges(node) for node in graph.nodes}
        self.ids: dict[Value | Edge, str] = {node: f"n{i}" for i, node in enumerate(graph.nodes)}
        self.ids |= {edge: f"e{i}" for i, edge in enumerate(e for edges in self.in_edges.values() for e in edges)}
        self.contributions: dict[Value, list[float | None]] = {node: [] for node in graph.nodes}

    def get_cell_id(self, node: Value, key: str) -> str:
        return f"a_{self.ids[node]}-{key}"

    def build_steps(self) -> Iterator[Step]:
        graph, root = self.graph, self.graph.get_name(self.graph.root)
        leaves = [node for node in graph.nodes if node.op is None]
        leaf_ids, value_ids = [self.ids[leaf] for leaf in leaves], [self.get_cell_id(leaf, "value") for leaf in leaves]
        values = format_list([f"{graph.get_name(leaf)} = {graph.format_value(leaf)}" for leaf in leaves])
        yield Step("forward", "Start from the inputs.", values, leaf_ids, leaf_ids + value_ids)
        yield from (self.build_forward_step(node) for node in graph.nodes if node.op is not None)

        caption = f"Now go backward. A gradient says how fast {root} changes with a value, so {root}'s own is 1."
        gradient_id = self.get_cell_id(graph.root, "grad")
        yield Step("backward", caption, f"∂{root}/∂{root} = 1", [self.ids[graph.root]], [gradient_id])
        for node in reversed(graph.nodes):
            yield from map(self.build_backward_step, reversed(self.in_edges[node]))

        caption = "Done. Each gradient is the sum of what came back along its edges."
        gradients = [f"∂{root}/∂{graph.get_name(leaf)} = {format_number(graph.get_gradient(leaf))}" for leaf in leaves]
        yield Step("backward", caption, format_list(gradients), leaf_ids, [])

    def build_forward_step(self, node: Value) -> Step:
        graph = self.graph
        operands = dict.fromkeys(graph.get_name(edge.operand) for edge in self.in_edges[node])
        caption = f"Compute {graph.get_name(node)} from {format_list([*operands])}."
        if node is graph.nonfinite_origin and "gradient" not in (warning := format_nonfinite_warning(graph, node)):
            caption += f" This is the {warning}."
        substituted = format_operation(format_label(get_op_name(node)), [*map(format_number, node.operand_data)], 90)
        focus = [self.ids[node], *(self.ids[edge] for edge in self.in_edges[node])]
        arithmetic = f"{graph.format_definition(node, 90)} = {substituted} = {graph.format_value(node)}"
        return Step("forward", caption, arithmetic, focus, [self.ids[node], self.get_cell_id(node, "value")])

    def build_backward_step(self, edge: Edge) -> Step:
        graph, node = self.graph, edge.operand
        root, user, name = graph.get_name(graph.root), graph.get_name(edge.user), graph.get_name(node)
        definition = graph.format_definition(edge.user)
        self.contributions[node].append(edge.contribution)
        terms = [x for x in self.contributions[node] if x is not None]
        use_count = len(graph.out_edges[node])
        pending_count = use_count - len(self.contributions[node])

        if edge.contribution is None:
            caption, arithmetic = f"{definition} passes no gradient back to {name}.", "nothing to add"
        else:
            caption = (
                f"With respect to {name}, the derivative of {definition} is {format_number(edge.derivative or 0.0)}. "
                f"Multiply it by {user}'s gradient, {format_number(edge.user_gradient or 0.0)}, and pass that back."
            )
            arithmetic = f"∂{user}/∂{name} × ∂{root}/∂{user} = {edge.format_contribution()}"
        if use_count > 1:
            caption += f" Since {name} is used {use_count} times, its gradient is a sum"
            caption += f": {pending_count} more to come." if pending_count else ", which is now complete."
        if len(terms) > 1 and edge.contribution is not None:
            previous = format_sum(terms[:-1]) if len(terms) <= 4 else format_number(total(terms[:-1]))
            prefix = f"{name} has so far" if pending_count else f"∂{root}/∂{name} ="
            arithmetic += f"\n{prefix} {previous} + {format_operand(terms[-1])} = {format_number(total(terms))}"

        step = Step("backward", caption, arithmetic, [self.ids[x] for x in (node, edge.user, edge)], [self.ids[edge]])
        step.reveal += [self.get_cell_id(node, f"terms-{len(terms) - 1}")] * (edge.contribution is not None)
        step.reveal += [self.get_cell_id(node, "grad")] * (not pending_count)
        return step

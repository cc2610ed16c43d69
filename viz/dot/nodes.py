"""The label of each Graphviz node: its content, and its markup as a table or as a row of a bar chart."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from autograd import Value, backpropagate
from viz.analysis.gradient_graph import GradientGraph, compute_rms
from viz.analysis.grouping import NodeGroup
from viz.analysis.neuron_matching import NeuronApplication, get_op_name
from viz.dot import style
from viz.dot.style import format_cell, format_table, format_text
from viz.formatting import format_count, format_frequencies, format_number

BAR_WIDTH = 150
MAX_TOOLTIP_PARAMETERS = 12
MAX_TERMS = 4  # in a gradient that is displayed as a sum


@dataclass
class NodeLabel:
    """The content displayed for one NodeGroup."""

    title: str
    fill: str
    name: str = ""  # bold, before the title
    fields: dict[str, str] = field(default_factory=dict)
    summary: str = ""
    tooltip_lines: list[str] = field(default_factory=list)
    full_title: str = ""  # the title with a long formula unabbreviated
    gradient: float | None = None
    signed: bool = True  # False if `gradient` is a root mean square
    node: Value | None = None  # the node whose value and gradient are displayed
    terms: list[float] = field(default_factory=list)  # the contributions that sum to `gradient`
    stored_grad: str = ""  # .grad, if it differs from `gradient`
    warning: str = ""
    inactive: bool = False  # no gradient reaches the group
    element_id: str = ""  # if set, each cell gets an SVG id, such as "a_{element_id}-grad"

    @property
    def gradient_text(self) -> str:
        return format_number(self.gradient or 0.0, 4 if self.signed else 3)

    @property
    def gradient_color(self) -> str:
        return style.get_color(self.gradient, self.signed)

    @property
    def text_colors(self) -> tuple[str, str]:
        """The primary and the secondary text color."""
        if self.inactive and not self.warning:
            return style.INACTIVE, style.INACTIVE
        return style.FOREGROUND, style.MUTED


def build_label(graph: GradientGraph, group: NodeGroup, hidden: Container[Value]) -> NodeLabel:
    """Return the label of `group`. `hidden` holds the nodes of `graph` whose names no label displays."""
    if group.is_singleton:
        (node,) = group.nodes
        label = _build_value_label(graph, node)
        if node.op is not None:
            label.title = f" = {graph.format_formula(node, hidden=hidden)}"
            label.full_title = f" = {graph.format_formula(node, max_length=400, hidden=hidden)}"
    elif len(group.applications) == 1:
        label = _build_neuron_label(graph, group.applications[0])
    elif group.applications:
        label = _build_layer_label(graph, group.applications)
    else:
        label = _build_summary_label(graph, group.nodes)
    if graph.has_gradients:
        label.inactive = not any(map(graph.get_gradient, group.nodes))
    else:
        label.gradient = None
    origin = graph.nonfinite_origin
    if origin is not None and any(node is origin for node in group.nodes):
        suffix = "" if group.is_singleton else f": {graph.format_definition(origin)}"
        label.warning = format_nonfinite_warning(graph, origin) + suffix
    return label


def format_nonfinite_warning(graph: GradientGraph, origin: Value) -> str:
    """Format the warning for `origin`, the node of `graph` that produced the first nan or inf."""
    if math.isfinite(origin.data) and origin.op is not None:
        return "first nan or inf gradient"
    return f"first {graph.format_value(origin)}"


def _build_value_label(graph: GradientGraph, node: Value) -> NodeLabel:
    fill = style.ROOT_FILL if node is graph.root else style.LEAF_FILL if node.op is None else style.OPERATION_FILL
    gradient = graph.get_gradient(node)
    label = NodeLabel("", fill, graph.get_name(node), {"value": graph.format_value(node)}, gradient=gradient, node=node)
    if graph.has_gradients and format_number(node.grad) != format_number(gradient):
        label.stored_grad = format_number(node.grad)
    return label


def _build_neuron_label(graph: GradientGraph, application: NeuronApplication) -> NodeLabel:
    label, activation = _build_value_label(graph, application.output), application.activation
    weighted_sum = "w·x" if application.bias is None else "w·x + b"
    label.title = f" = {weighted_sum}" if activation == "linear" else f" = {activation}({weighted_sum})"
    label.fill = style.ROOT_FILL if application.output is graph.root else style.NEURON_FILL
    for parameter in application.parameters[:MAX_TOOLTIP_PARAMETERS]:
        gradient = f", grad {format_number(graph.get_gradient(parameter))}" * graph.has_gradients
        label.tooltip_lines.append(f"{graph.get_name(parameter)} = {graph.format_value(parameter)}{gradient}")
    label.tooltip_lines += ["…"] * (len(application.parameters) > MAX_TOOLTIP_PARAMETERS)
    return label


def _build_layer_label(graph: GradientGraph, applications: Sequence[NeuronApplication]) -> NodeLabel:
    """Return the label of one neuron applied to several rows, of a layer, or of consecutive layers."""
    first = applications[0]
    by_neuron: dict[object, list[NeuronApplication]] = {}
    for application in applications:
        by_neuron.setdefault((application.layer, application.index), []).append(application)
    layers = list({a.layer: a.subscript.partition("[")[0] for a in applications}.values())
    use_count = max(map(len, by_neuron.values()))
    if len(layers) > 1:
        name, title = f"layers {layers[0]} to {layers[-1]}", format_count(len(by_neuron), "neuron")
    elif len(first.layer.neuron_indices) > 1 == len(by_neuron):
        name, title = f"neuron {first.subscript}", first.activation
    else:
        activations = "/".join(dict.fromkeys(a.activation for a in applications))
        name, title = f"layer {layers[0]}", f"{len(first.weights)} → {len(by_neuron)}, {activations}"

    parameters = list(dict.fromkeys(p for uses in by_neuron.values() for p in uses[0].parameters))
    gradients = graph.gradients
    is_shared = sum((a.layer, a.index) in by_neuron for a in graph.applications) > len(applications)
    if is_shared:
        # The layer is also applied at other depths. Its total gradient would hide a vanishing one at the early steps.
        nodes = [node for a in applications for node in dict.fromkeys((a.dot, a.weighted_sum))]
        gradients = backpropagate(nodes, {a.weighted_sum: graph.get_gradient(a.weighted_sum) for a in applications})
    inactive_count = sum(not any(graph.get_gradient(a.dot) for a in uses) for uses in by_neuron.values())
    summary = format_count(len(parameters), "shared parameter" if is_shared else "parameter")
    if use_count > 1:
        summary += f", run {use_count:,} times"
    if graph.has_gradients and inactive_count and len(by_neuron) > 1:
        summary += f", no gradient in {format_count(inactive_count, 'neuron')}"
    gradient = compute_rms([gradients.get(p, 0.0) for p in parameters])
    return NodeLabel(f"  {title}", style.NEURON_FILL, name, summary=summary, gradient=gradient, signed=False)


def _build_summary_label(graph: GradientGraph, nodes: Sequence[Value]) -> NodeLabel:
    gradient = compute_rms([graph.get_gradient(node) for node in nodes])
    if nodes[0].op is None:
        return NodeLabel("", style.LEAF_FILL, format_count(len(nodes), "input"), gradient=gradient, signed=False)
    name, summary = format_count(len(nodes), "operation"), format_frequencies(map(get_op_name, nodes))
    return NodeLabel("", style.OPERATION_FILL, name, summary=summary, gradient=gradient, signed=False)


def format_as_table(label: NodeLabel) -> str:
    """Return the markup of `label` as a heading above one row per field."""
    primary, secondary = label.text_colors

    def get_id_attributes(key: str) -> dict[str, str]:
        # Graphviz emits a cell's id only if the cell has a tooltip.
        return {"id": f"{label.element_id}-{key}", "tooltip": key} if label.element_id else {}

    def format_row(key: str, markup: str) -> list[str]:
        key_cell = format_cell(format_text(f"{key} ", secondary, 10), align="left")
        return [key_cell, format_cell(markup, align="right", **get_id_attributes(key))]

    rows = [format_row(key, format_text(text, primary)) for key, text in label.fields.items()]
    if label.summary:
        rows.append([format_cell(format_text(label.summary, secondary, 10), colspan=2, align="left")])
    if label.gradient is not None:
        rows.append(format_row("grad" if label.signed else "grad size", _format_gradient(label)))
    if 1 < len(label.terms) <= MAX_TERMS:
        signs = ["= −" if label.terms[0] < 0 else "= ", *(" − " if x < 0 else " + " for x in label.terms[1:])]
        terms = [format_text(s + format_number(abs(x)), style.get_color(x), 11) for s, x in zip(signs, label.terms)]
        rows.append([format_cell("".join(terms), colspan=2, align="right", **get_id_attributes("terms"))])
    if label.stored_grad:
        rows.append(format_row(".grad", format_text(label.stored_grad, secondary)))
    heading = format_cell(_format_heading(label, primary), bgcolor=_get_fill(label), cellpadding=5)
    body = format_cell(format_table(rows, cellpadding=2), cellpadding=4)
    return _format_frame(label, [[heading], [body]], column_count=1)


def format_as_bar(label: NodeLabel, log_range: tuple[float, float], title_width: int) -> str:
    """Return the markup of `label` as one row of a bar chart. `log_range` holds the log10 of the axis limits."""
    primary, secondary = label.text_colors
    lines = [[format_cell(_format_heading(label, primary), align="left")]]
    if subtitle := format_subtitle(label):
        lines.append([format_cell(format_text(subtitle, secondary, 11), align="left")])
    row = [format_cell(format_table(lines, cellpadding=1), bgcolor=_get_fill(label), cellpadding=4, width=title_width)]
    if label.gradient is not None:
        magnitude, (low, high) = abs(label.gradient), log_range
        fraction = 0.0 if not magnitude else (math.log10(magnitude) - low) / (high - low) if magnitude < math.inf else 1
        length = round(BAR_WIDTH * fraction)
        segments = [(label.gradient_color, length), (style.OPERATION_FILL, BAR_WIDTH - length)]
        bar = [format_cell("", bgcolor=color, width=width, height=10) for color, width in segments if width]
        row.append(format_cell(format_table([bar], fixedsize="true", width=BAR_WIDTH, height=10), cellpadding=8))
        row.append(format_cell(_format_gradient(label), width=84, align="right", cellpadding=6))
    return _format_frame(label, [row], column_count=len(row))


def format_subtitle(label: NodeLabel) -> str:
    """Return the summary of `label`, or else its fields on one line."""
    fields = label.fields | ({".grad": label.stored_grad} if label.stored_grad else {})
    return label.summary or ", ".join(f"{key} {text}" for key, text in fields.items())


def _format_heading(label: NodeLabel, color: str) -> str:
    return format_text(label.name, color, bold=True) + (format_text(label.title, color) if label.title else "")


def _format_gradient(label: NodeLabel) -> str:
    return format_text(label.gradient_text, label.gradient_color, bold=True)


def _get_fill(label: NodeLabel) -> str:
    return style.NONFINITE_FILL if label.warning else style.INACTIVE_FILL if label.inactive else label.fill


def _format_frame(label: NodeLabel, rows: list[list[str]], column_count: int) -> str:
    if label.warning:
        warning = format_text(label.warning, "white", 11, bold=True)
        rows.append([format_cell(warning, bgcolor=style.NONFINITE, colspan=column_count, cellpadding=3)])
    color = style.NONFINITE if label.warning else style.INACTIVE if label.inactive else style.BORDER
    return f"<{format_table(rows, border=1, color=color, bgcolor='white')}>"

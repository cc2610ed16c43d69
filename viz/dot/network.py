"""Drawing of a model: a circle for each neuron and a line for each weight."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

import nn
from viz.dot import style
from viz.dot.render import Digraph
from viz.dot.style import format_cell, format_table, format_text
from viz.formatting import format_count, format_label, format_number

MAX_VISIBLE_NEURONS = 16  # a wider layer is truncated to END_NEURON_COUNT at each end
END_NEURON_COUNT = 5
MAX_LABELED_WEIGHTS = 6  # per layer
MAX_LAYERS = 100


def draw_network(model: nn.Module) -> Digraph:
    """Draw the neurons and weights of `model`. A line's color is the weight's sign, and its width the magnitude.

    Args:
        model: A Neuron, Layer or MLP, or a Module that contains them, with at most 100 layers.

    Returns:
        A `graphviz.Digraph`, which a notebook displays and `save` writes to a file.

    Example:
        viz.save(viz.draw_network(nn.MLP(2, [4, 1])), "network.svg")
    """
    components = list(_iter_components(model, set()))
    layers = [component for component in components if isinstance(component, list)]
    if not layers:
        raise TypeError(
            f"model must be or contain a Neuron, Layer or MLP, but got {type(model).__name__}. "
            "To draw any other computation, pass its result to viz.draw."
        )
    if len(layers) > MAX_LAYERS:
        raise ValueError(f"model must have at most {MAX_LAYERS} layers, but has {len(layers):,}. Draw a submodule.")

    # Every position is pinned, since Graphviz would reorder a layer's neurons.
    row_count = max(len(_get_visible_indices(size)) for layer in layers for size in (len(layer), len(layer[0].w)))
    row_height, column_width = max(0.56, 1.0 - 0.07 * row_count), 2.0 + 0.04 * row_count
    title_y = row_height * (row_count - 1) / 2 + 0.6
    digraph = style.create_digraph(layout="neato", splines="line", outputorder="edgesfirst")
    digraph.attr("edge", arrowhead="none")
    columns = (_Column(digraph, i, i * column_width, row_height, title_y) for i in count())

    scale = style.find_max_magnitude(w.data for neurons in layers for neuron in neurons for w in neuron.w)
    max_width = 3.6 if row_count <= 6 else 2.4  # common to all layers, so that their weights are comparable
    for k, neurons in enumerate(layers):
        input_count = len(neurons[0].w)
        if k == 0 or len(layers[k - 1]) != input_count:
            source, inputs = next(columns), [(f"x[{i}]", f"x[{i}]") for i in range(input_count)]
            source.add_nodes("input", format_count(input_count, "number"), inputs, style.LEAF_FILL)
        activations = "/".join(dict.fromkeys(format_label(neuron.activation_name) for neuron in neurons))
        biases = [(_format_bias(n.b.data), f"{format_label(n.b.label)} = {format_number(n.b.data)}") for n in neurons]
        target, fill = next(columns), style.ROOT_FILL if k == len(layers) - 1 else style.NEURON_FILL
        target.add_nodes(f"layer {k}", f"{len(neurons):,} × {activations}", biases, fill)
        _add_weight_edges(digraph, source, target, neurons, scale, max_width)
        source = target

    notes = [f"Width shows a weight's size, up to {format_number(scale, 3)}. Each neuron shows its bias."]
    if omitted := [component for component in components if isinstance(component, str)]:
        notes.append(f"Not drawn: {', '.join(dict.fromkeys(omitted))}.")
    if not isinstance(model, (nn.Neuron, nn.Layer, nn.MLP, nn.Sequential)):
        notes.append("Layers are in the order in which the model holds them. viz.draw shows how it wires them.")
    style.add_legend(digraph, [(style.POSITIVE, "positive weight"), (style.NEGATIVE, "negative weight")], notes)
    return digraph


def _iter_components(obj: Any, ancestor_ids: set[int]) -> Iterator[list[nn.Neuron] | str]:
    """Yield each layer in `obj` as a list of neurons, and the name of any other module or callable."""
    if id(obj) in ancestor_ids:
        return
    ancestor_ids = ancestor_ids | {id(obj)}
    if isinstance(obj, nn.Neuron):
        yield [obj]
    elif isinstance(obj, (list, tuple)) and _is_layer(obj):
        yield list(obj)
    elif isinstance(obj, (list, tuple, Mapping)):
        for child in obj.values() if isinstance(obj, Mapping) else obj:
            yield from _iter_components(child, ancestor_ids)
    elif isinstance(obj, nn.Module):
        children = [child for name, child in vars(obj).items() if not name.startswith("_")]
        components = [component for child in children for component in _iter_components(child, ancestor_ids)]
        yield from components or [type(obj).__name__]
    elif callable(obj):
        yield format_label(getattr(obj, "name", None) or getattr(obj, "__name__", type(obj).__name__))


def _is_layer(items: Sequence[Any]) -> bool:
    return all(isinstance(item, nn.Neuron) for item in items) and len({len(item.w) for item in items}) == 1


def _format_bias(bias: float) -> str:
    return format_number(bias, 2 if abs(bias) >= 0.01 else 1)


def _get_visible_indices(size: int) -> list[int | None]:
    """Return the indices that are drawn of a layer of `size` neurons, with None for the omitted range."""
    if size <= MAX_VISIBLE_NEURONS:
        return [*range(size)]
    return [*range(END_NEURON_COUNT), None, *range(size - END_NEURON_COUNT, size)]


@dataclass
class _Column:
    """The nodes of one layer or of its inputs. Coordinates are in inches."""

    digraph: Digraph
    index: int
    x: float
    row_height: float
    title_y: float
    y_by_index: dict[int, float] = field(default_factory=dict)  # of the visible neurons

    def get_node_id(self, suffix: object) -> str:
        return f"c{self.index}_{suffix}"

    def add_nodes(self, title: str, subtitle: str, circles: Sequence[tuple[str, str]], fill: str) -> None:
        """Add a heading, and a node for each visible (text, tooltip) pair in `circles`."""
        rows = [[format_cell(format_text(title, bold=True))], [format_cell(format_text(subtitle, style.MUTED, 11))]]
        _add_node(self.digraph, self.get_node_id("title"), format_table(rows), self.x, self.title_y)
        indices = _get_visible_indices(len(circles))
        attributes = {"shape": "circle", "style": "filled", "fixedsize": "shape", "width": "0.5", "color": style.BORDER}
        for row, i in enumerate(indices):
            y = self.row_height * ((len(indices) - 1) / 2 - row)
            if i is None:
                omitted_count = len(circles) - 2 * END_NEURON_COUNT
                rows = [[format_cell(format_text(text, style.MUTED, 10))] for text in (f"{omitted_count:,}", "more")]
                _add_node(self.digraph, self.get_node_id("gap"), format_table(rows, bgcolor="white"), self.x, y)
            else:
                self.y_by_index[i], (text, tooltip) = y, circles[i]
                markup = format_text(text, font_size=10 if len(text) < 7 else 8)
                _add_node(self.digraph, self.get_node_id(i), markup, self.x, y, tooltip, fillcolor=fill, **attributes)


def _add_node(
    digraph: Digraph, node_id: str, markup: str, x: float, y: float, tooltip: str = " ", **attributes: str
) -> None:
    digraph.node(node_id, f"<{markup}>", pos=f"{x:.2f},{y:.2f}!", tooltip=style.format_tooltip(tooltip), **attributes)


def _add_weight_edges(
    digraph: Digraph, source: _Column, target: _Column, neurons: Sequence[nn.Neuron], scale: float, max_width: float
) -> None:
    pairs = list(product(source.y_by_index, target.y_by_index))
    for i, j in pairs:
        weight = neurons[j].w[i]
        tooltip = f"{format_label(weight.label)} = {format_number(weight.data)}"
        attributes = style.get_edge_style(weight.data, scale, max_width)
        if len(pairs) <= MAX_LABELED_WEIGHTS:
            cell = format_cell(format_text(format_number(weight.data, 3), attributes["color"], 10))
            markup = format_table([[cell]], bgcolor="white", cellpadding=1)
            fraction = 0.5 if min(len(source.y_by_index), len(target.y_by_index)) == 1 else 0.32  # avoids crossings
            x = source.x + fraction * (target.x - source.x)
            y = source.y_by_index[i] + fraction * (target.y_by_index[j] - source.y_by_index[i])
            _add_node(digraph, f"{source.get_node_id(i)}_{j}", markup, x, y, tooltip)
        elif 0 < abs(weight.data) <= scale:  # opacity grows with magnitude, to emphasize large weights
            attributes["color"] += f"{round(55 + 200 * abs(weight.data) / scale):02x}"
        digraph.edge(source.get_node_id(i), target.get_node_id(j), tooltip=style.format_tooltip(tooltip), **attributes)

"""A read-only view of a computation graph, with the gradient of each node and the contribution of each edge."""

import math
from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any

from autograd import Number, Value, ZeroSlope, backpropagate, first_nonfinite, topological_order
from viz.analysis.neuron_matching import NeuronApplication, get_op_name, match_neurons
from viz.formatting import MAX_FORMULA_LENGTH, format_label, format_number, format_operand, format_operation


@dataclass(eq=False, slots=True)
class Edge:
    """One use of `operand` by `user`. `contribution` is derivative × user_gradient, or None if none propagates."""

    operand: Value
    user: Value
    operand_index: int
    derivative: float | None
    user_gradient: float | None
    contribution: float | None

    def format_contribution(self) -> str:
        """Format the product that gives `contribution`, such as "0.5 × 2 = 1"."""
        if self.derivative is None or self.user_gradient is None or self.contribution is None:
            return "no gradient"
        if self.derivative == 0 and self.contribution == 0 and not math.isfinite(self.user_gradient):
            return f"derivative 0 blocks {format_number(self.user_gradient)}"
        product = f"{format_number(self.derivative)} × {format_operand(self.user_gradient)}"
        return f"{product} = {format_number(self.contribution)}"


class GradientGraph:
    """The nodes that `root` depends on, and their gradients when `root` has the gradient `cotangent`.

    Gradients are recomputed: a leaf's `.grad` may accumulate several passes and differ from the sum over its edges.
    `cotangent` defaults to `root.grad`, which is 0 until a backward pass has reached `root`.
    """

    def __init__(self, root: Value, cotangent: float | None = None) -> None:
        if not isinstance(root, Value):
            raise TypeError(
                f"root must be one Value, such as a loss, but got {type(root).__name__}. "
                "Index a list or sum it with autograd.total; draw a model with viz.draw_network."
            )
        self.root = root
        self.nodes = topological_order([root])
        self.cotangent = root.grad if cotangent is None else cotangent
        self.has_gradients = self.cotangent != 0

    @cached_property
    def gradients(self) -> dict[Value, float]:
        return backpropagate(self.nodes, {self.root: self.cotangent}) if self.has_gradients else {}

    def get_gradient(self, node: Value) -> float:
        """Return the gradient of `node`, or 0 if none reaches it."""
        return self.gradients.get(node, 0.0)

    def compute_in_edges(self, user: Value) -> list[Edge]:
        """Return an edge for each operand of `user` that is a Value."""
        gradient = self.gradients.get(user)
        return [
            Edge(operand, user, index, derivative, gradient, compute_contribution(user, derivative, gradient))
            for index, (operand, derivative) in enumerate(zip(user.operands, user.local_derivatives()))
            if isinstance(operand, Value)
        ]

    @cached_property
    def out_edges(self) -> dict[Value, list[Edge]]:
        """Each node's uses, in the order in which the backward pass accumulates them."""
        uses: dict[Value, list[Edge]] = {node: [] for node in self.nodes}
        for user in reversed(self.nodes):
            for edge in self.compute_in_edges(user):
                uses[edge.operand].append(edge)
        return uses

    @cached_property
    def applications(self) -> list[NeuronApplication]:
        return match_neurons(self.nodes)

    @cached_property
    def neuron_nodes(self) -> set[Value]:
        """The weighted sums and activations, except the root."""
        return {node for a in self.applications for node in (a.weighted_sum, a.output)} - {self.root}

    def format_value(self, node: Value) -> str:
        """Format the data of `node` as its users recorded it. A leaf reassigned between uses has several values."""
        if node.op is not None or node is self.root:
            return format_number(node.data)
        values = list(dict.fromkeys(map(format_number, self._recorded_leaf_data[node])))
        return ", then ".join(values) if len(values) <= 2 else f"{values[0]} … {values[-1]}"

    @cached_property
    def _recorded_leaf_data(self) -> dict[Any, dict[float, None]]:
        recorded: dict[Any, dict[float, None]] = {node: {} for node in self.nodes if node.op is None}
        for user in self.nodes:
            for operand, data in zip(user.operands, user.operand_data):
                if operand in recorded:
                    recorded[operand][data] = None
        return recorded

    @cached_property
    def nonfinite_origin(self) -> Value | None:
        """The node that produced the first nan or inf, or None if all displayed values and gradients are finite."""
        values = chain([self.root.data], *(node.operand_data for node in self.nodes), self.gradients.values())
        origin = None if all(map(math.isfinite, values)) else first_nonfinite(self.root)
        return origin if origin is None or self.has_gradients or not math.isfinite(origin.data) else None

    def get_name(self, node: Value) -> str:
        """Return the label of `node`, or its generated name if it has none."""
        return format_label(node.label) if has_label(node) else self._generated_names[node]

    @cached_property
    def _generated_names(self) -> dict[Value, str]:
        """Names of unlabeled nodes: z and a for a neuron's weighted sum and output, otherwise v1, v2 and so on."""
        preferred_names: dict[Value, str] = {}
        for application in self.applications:
            preferred_names[application.output] = f"a{application.subscript}"
            preferred_names[application.weighted_sum] = f"z{application.subscript}"
        preferred_names[self.root] = "out"
        name_counts = Counter(str(node.label) for node in self.nodes if has_label(node))
        fallback_names = (name for name in map("v{}".format, count(1)) if name not in name_counts)
        names = {}
        for node in self.nodes:
            if not has_label(node):
                name = preferred_names.get(node) or next(fallback_names)
                name_counts[name] += 1
                names[node] = name if name_counts[name] == 1 else f"{name}#{name_counts[name]}"
        return names

    def format_formula(self, node: Value, max_length: int = MAX_FORMULA_LENGTH, hidden: Container[Value] = ()) -> str:
        """Format the operation of `node`. Operands in `hidden` are inlined, since their names are not displayed."""

        def format_argument(operand: Number) -> str:
            if not isinstance(operand, Value):
                return format_number(operand, 6)
            if operand in hidden and operand.op is not None and not has_label(operand):
                first, *others = operand.operands
                is_named = not others and isinstance(first, Value) and has_label(first)
                return f"{format_label(get_op_name(operand))}({format_argument(first) if is_named else '…'})"
            return self.get_name(operand)

        return format_operation(format_label(get_op_name(node)), [*map(format_argument, node.operands)], max_length)

    def format_definition(self, node: Value, max_length: int = MAX_FORMULA_LENGTH) -> str:
        """Format `node` as "name = formula", or a leaf as its name."""
        name = self.get_name(node)
        return name if node.op is None else f"{name} = {self.format_formula(node, max_length)}"


def compute_contribution(user: Value, derivative: float | None, user_gradient: float | None) -> float | None:
    """Return what `backpropagate` adds to the gradient of the operand of `user` with the local `derivative`."""
    if derivative is None or user_gradient is None or user.op is None:
        return None
    if derivative or user.op.zero_slope is ZeroSlope.MULTIPLIES:
        return user_gradient * derivative
    return 0.0 if user.op.zero_slope is ZeroSlope.BLOCKS else None


def has_label(node: Value) -> bool:
    """Return whether `node` has a label that is not blank."""
    return node.label is not None and bool(str(node.label).strip())


def compute_rms(values: Collection[float]) -> float:
    """Return the root mean square of `values`, or 0 if there are none."""
    return math.hypot(*values) / math.sqrt(len(values) or 1)  # hypot keeps the squares from underflowing

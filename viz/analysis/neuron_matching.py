"""Pattern matching of neurons and layers in a graph, whose nodes carry no tags.

A neuron is `activation(dot(weights, inputs) + bias)`, where the weights and the bias are leaves. Neurons with the same
inputs form a layer, and the same weights with other inputs are that layer applied to another row of a batch.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import is_
from typing import Any

from autograd import Value

NON_ACTIVATION_OPS = ("neg", "identity", "detach")


@dataclass(eq=False)
class Layer:
    """A matched layer. `neuron_indices` maps each neuron's weights to its index in the layer."""

    index: int
    neuron_indices: dict[Any, int] = field(default_factory=dict)


@dataclass(eq=False)
class NeuronApplication:
    """Neuron `index` of `layer`, applied to one input vector."""

    layer: Layer
    index: int
    weights: tuple[Value, ...]
    bias: Value | None
    dot: Value
    weighted_sum: Value
    output: Value

    @property
    def parameters(self) -> tuple[Value, ...]:
        return self.weights if self.bias is None else (*self.weights, self.bias)

    @property
    def activation(self) -> str:
        return "linear" if self.output is self.weighted_sum else get_op_name(self.output)

    @property
    def subscript(self) -> str:
        """Layer and neuron index, as in "0[2]". An MLP's labels take precedence: the graph may hold only part of it."""
        match = re.fullmatch(r"b(\d+\[\d+\])", str(self.bias.label)) if self.bias is not None else None
        return match[1] if match else f"{self.layer.index}[{self.index}]"


def get_op_name(node: Value) -> str:
    """Return the name of the operation that produced `node`, or "leaf"."""
    return "leaf" if node.op is None else node.op.name


def match_neurons(nodes: Sequence[Value]) -> list[NeuronApplication]:
    """Return the neuron applications among `nodes`, which must be in topological order."""
    dots = [node for node in nodes if get_op_name(node) == "dot"]
    if not dots:
        return []
    single_user: dict[Any, Value | None] = {}  # None for an operand with several uses
    for node in nodes:
        for operand in node.operands:
            single_user[operand] = None if operand in single_user else node

    # Tuples of Values are safe as keys: they hash by identity, so == never compares their data.
    candidates = [(dot, _split_operands(dot), *_match_bias(dot, single_user.get(dot))) for dot in dots]
    vector_uses = Counter(vector for _, vectors, _, _ in candidates for vector in vectors)
    bias_uses = Counter(bias for _, _, bias, _ in candidates)
    leaves = {node for node in nodes if node.op is None}

    applications: list[NeuronApplication] = []
    layer_by_weights: dict[Any, Layer] = {}
    layer_by_inputs: dict[Any, Layer] = {}
    layer_indices = count()
    for dot, (left, right), bias, weighted_sum in candidates:
        pairs = [(w, x) for w, x in ((left, right), (right, left)) if leaves.issuperset(w)]
        if not pairs or all(map(is_, left, right)):  # dot(w, w) is a regularization term
            continue
        # If the inputs are leaves too, the weights are the vector with the same use count as the bias.
        weights, inputs = min(pairs, key=lambda pair: bias is not None and vector_uses[pair[0]] != bias_uses[bias])
        layer = layer_by_weights.get(weights) or layer_by_inputs.get(inputs) or Layer(next(layer_indices))
        layer_by_weights[weights] = layer_by_inputs[inputs] = layer
        index = layer.neuron_indices.setdefault(weights, len(layer.neuron_indices))
        output = _match_activation(weighted_sum, single_user.get(weighted_sum))
        applications.append(NeuronApplication(layer, index, weights, bias, dot, weighted_sum, output))
    return applications


def _split_operands(dot: Value) -> tuple[Any, Any]:
    half = len(dot.operands) // 2
    return dot.operands[:half], dot.operands[half:]


def _match_bias(dot: Value, user: Value | None) -> tuple[Value | None, Value]:
    """Return the bias, or None, and the weighted sum."""
    if user is not None and get_op_name(user) == "add":
        for operand in user.operands:
            if isinstance(operand, Value) and operand.op is None:
                return operand, user
    return None, dot


def _match_activation(weighted_sum: Value, user: Value | None) -> Value:
    if user is None or get_op_name(user) in NON_ACTIVATION_OPS or user.op is None or user.op.variadic:
        return weighted_sum
    return user if len(user.operands) == 1 or get_op_name(user) == "leaky_relu" else weighted_sum

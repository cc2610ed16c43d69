"""Records one call of a function, for a transform to differentiate.

The tape also decides the type of a transform's results. If the output depends on an external Value, one created before
the call, the caller may differentiate the results, so they are Values. Otherwise they are floats.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any

from autograd.engine.backward import BackwardPass
from autograd.engine.graph import next_sequence_number
from autograd.engine.operations import identity
from autograd.engine.pickling import active_inputs
from autograd.engine.trace_state import tracing
from autograd.engine.value import Number, Value, as_value, get_float
from autograd.pytree import flatten, unflatten
from autograd.transforms.signature import Argnums, Function, normalize_argnums
from autograd.transforms.vjp import compute_vjp, find_paths


class TransformedFunction(partial[Any]):
    """The function that a transform returns. Unlike a closure, it can be pickled. It never binds as a method."""

    if sys.version_info >= (3, 13):  # partial warns of binding in 3.13, and binds from 3.14

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            return self


class Tape:
    """The graph of f(*args), with a new input node for each leaf of the arguments at `argnums`."""

    def __init__(
        self,
        f: Function,
        args: Sequence[Any],
        argnums: Argnums,
        detach: bool,
        flatten_output: Callable[[Any], tuple[list[Number], Any]] = flatten,
    ) -> None:
        indices = normalize_argnums(argnums, len(args), "argnums")
        is_single = isinstance(argnums, int)
        primals = args[indices[0]] if is_single else tuple([args[index] for index in indices])
        leaves, self.input_treedef = flatten(primals, depth=0 if is_single else -1)

        self._start = next_sequence_number()
        # New nodes distinguish an argument from the same Value captured by f.
        self.inputs = [identity(leaf) if isinstance(leaf, Value) else Value(leaf) for leaf in leaves]
        args, primals = list(args), unflatten(self.input_treedef, iter(self.inputs))
        for index, primal in zip(indices, [primals] if is_single else primals):
            args[index] = primal
        token = active_inputs.set(active_inputs.get().union(map(id, self.inputs)))
        try:
            result = f(*args)
        finally:
            active_inputs.reset(token)

        self.outputs, self.output_treedef = flatten_output(result)
        self._detach = detach

    @cached_property
    def has_external_dependency(self) -> bool:
        with BackwardPass() as backward_pass:
            backward_pass.find_nodes(self.outputs, self._start)
        return backward_pass.found_earlier_node

    @property
    def _create_graph(self) -> bool:
        # A traced Value cannot be converted to a float, even with detach.
        return self.has_external_dependency and (not self._detach or tracing.get() is not None)

    def compute_gradient(self) -> list[Number]:
        """Return the gradient of the first output."""
        with BackwardPass() as backward_pass:
            backward_pass.find_nodes(self.outputs, self._start)
            self.has_external_dependency = backward_pass.found_earlier_node  # saves a second search
            if not self._create_graph:
                backward_pass.accumulate_gradients(self.outputs, chain([1.0], repeat(None)))
                return _get_gradients(backward_pass, self.inputs)
        return compute_vjp(self.outputs[:1], [1.0], self.inputs)

    def compute_vjps(
        self, outputs: Sequence[Sequence[Number]], cotangents: Sequence[Number], inputs: list[Value]
    ) -> list[list[Number]]:
        """Return the gradient in `inputs` of dot(group, cotangents) for each group of `outputs`."""
        if self._create_graph:
            return [compute_vjp(group, cotangents, inputs) for group in outputs]
        within = set(find_paths(inputs, chain.from_iterable(outputs)))
        return [_compute_float_vjp(group, cotangents, inputs, within) for group in outputs]

    def convert_results(self, results: Sequence[Number]) -> Iterator[Any]:
        """Convert `results` to the type that the caller receives: floats or Values."""
        if not self._create_graph:
            return map(get_float, results)
        return map(Value.detach, map(as_value, results)) if self._detach else map(as_value, results)


def call_eagerly(f: Callable[[], Any], detach: bool) -> Any:
    """Return f() as floats or Values, by the same rule as a derivative."""
    tape = Tape(f, (), (), detach)
    return unflatten(tape.output_treedef, tape.convert_results(tape.outputs))


def _compute_float_vjp(
    outputs: Sequence[Number], cotangents: Sequence[Number], inputs: list[Value], within: set[Value]
) -> list[Number]:
    with BackwardPass() as backward_pass:
        backward_pass.find_nodes(outputs, 0, within)
        backward_pass.accumulate_gradients(outputs, map(get_float, cotangents))
        return _get_gradients(backward_pass, inputs)


def _get_gradients(backward_pass: BackwardPass, inputs: list[Value]) -> list[Number]:
    return [gradient or 0.0 for gradient in map(backward_pass.get_gradient, inputs)]

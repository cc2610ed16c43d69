"""Jacobian-vector products, Jacobians and Hessians.

Forward mode needs no derivative rules of its own. A VJP is linear in its cotangents, so differentiating it with respect
to them transposes it into a JVP.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from autograd.arrays import ArrayType, make_vector
from autograd.engine.value import Number, Value, as_number
from autograd.pytree import LEAF, TreeDef, build_node, count_leaves, flatten_like, get_children, unflatten
from autograd.stacking import infer_array_type, unflatten_stacked
from autograd.transforms.grad import flatten_scalar
from autograd.transforms.signature import Argnums, Function
from autograd.transforms.tape import Tape, TransformedFunction
from autograd.transforms.vjp import compute_vjp

_VJP_GRAPH_COST = 3  # building a VJP as a graph costs about this many backward passes on floats


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], *, detach: bool = False) -> tuple[Any, Any]:
    """Return f(*primals) and its directional derivative along `tangents`, the Jacobian-vector product.

    `primals` and `tangents` hold one item per argument of `f`, with matching structures. `detach` is as for `grad`.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (6.0, 3.0)
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise TypeError("jvp needs primals and tangents as tuples with one item per argument: jvp(f, (x,), (dx,)).")
    tape = Tape(f, primals, range(len(primals)), detach)
    input_tangents = flatten_like(tape.input_treedef, tangents, "The tangents")
    if any(isinstance(tangent, Value) for tangent in input_tangents):
        tape.has_external_dependency = True
    cotangents, vjp = _build_vjp_graph(tape.outputs, tape.inputs)
    (output_tangents,) = tape.compute_vjps([vjp], list(map(as_number, input_tangents)), cotangents)
    unflatten_output = partial(unflatten, tape.output_treedef)
    return unflatten_output(tape.convert_results(tape.outputs)), unflatten_output(tape.convert_results(output_tangents))


def jacobian(f: Function, argnums: Argnums = 0, *, detach: bool = False) -> Function:
    """Return a function that computes the Jacobian of `f`: its result, with each leaf replaced by that leaf's gradient.

    For an array argument or result it is an array, with the result's axes before the argument's.
    It uses reverse or forward mode, whichever is cheaper. `argnums` and `detach` are as for `grad`.

    >>> jacobian(lambda p: [p[0] * p[1], p[1]])([2.0, 3.0])
    [[3.0, 2.0], [0.0, 1.0]]
    """
    return TransformedFunction(_jacobian, f, argnums, detach)


def hessian(f: Function, argnums: Argnums = 0, *, detach: bool = False) -> Function:
    """Return a function that computes the Hessian of the scalar-valued `f`: the Jacobian of its gradient.

    `argnums` and `detach` are as for `grad`.

    >>> hessian(lambda p: p[0] ** 2 * p[1])([3.0, 2.0])
    [[4.0, 6.0], [6.0, 0.0]]
    """
    return TransformedFunction(_hessian, f, argnums, detach)


def _jacobian(f: Function, argnums: Argnums, detach: bool, /, *args: Any, **kwargs: Any) -> Any:
    tape = Tape(partial(f, **kwargs), args, argnums, detach)
    return _compute_jacobian(tape, tape.outputs, tape.output_treedef)


def _hessian(f: Function, argnums: Argnums, detach: bool, /, *args: Any, **kwargs: Any) -> Any:
    tape = Tape(partial(f, **kwargs), args, argnums, detach, flatten_scalar)
    return _compute_jacobian(tape, compute_vjp(tape.outputs, [1.0], tape.inputs), tape.input_treedef)


def _compute_jacobian(tape: Tape, outputs: list[Number], output_treedef: TreeDef) -> Any:
    """Use one VJP per output or one JVP per input, whichever is cheaper."""
    inputs = tape.inputs
    if not inputs or len(outputs) <= len(inputs) + _VJP_GRAPH_COST:
        entries = chain.from_iterable(tape.compute_vjps([[output] for output in outputs], [1.0], inputs))
    else:
        cotangents, vjp = _build_vjp_graph(outputs, inputs)
        entries = chain.from_iterable(zip(*tape.compute_vjps([[component] for component in vjp], [1.0], cotangents)))
    return _unflatten_jacobian(output_treedef, tape.input_treedef, tape.convert_results(list(entries)))


def _unflatten_jacobian(output_treedef: TreeDef, input_treedef: TreeDef, entries: Iterator[Any]) -> Any:
    """Replace each output with its gradient, and stack the gradients where either side is an array."""
    if output_treedef is LEAF:
        return unflatten(input_treedef, entries)
    has_array = any(side and isinstance(side[0], ArrayType) for side in (output_treedef, input_treedef))
    if has_array and (outer := infer_array_type(output_treedef, (list, tuple))):
        vector = make_vector(list(islice(entries, outer.size * count_leaves(input_treedef))))
        return unflatten_stacked(outer, input_treedef, vector)
    children = [_unflatten_jacobian(child, input_treedef, entries) for child in get_children(output_treedef)]
    return build_node(output_treedef, children)


def _build_vjp_graph(outputs: list[Number], inputs: list[Value]) -> tuple[list[Value], list[Number]]:
    """Return placeholder cotangents, and the VJP as a graph that is linear in them."""
    cotangents = [Value(1.0) for _ in outputs]
    return cotangents, compute_vjp(outputs, cotangents, inputs)

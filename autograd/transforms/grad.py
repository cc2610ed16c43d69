"""Gradients of scalar-valued functions, by reverse mode."""

from functools import partial
from typing import Any

from autograd.arrays import to_numpy
from autograd.engine.value import Number, Value
from autograd.pytree import LEAF, TreeDef, flatten, replace_arrays, unflatten
from autograd.transforms.signature import Argnums, Function
from autograd.transforms.tape import Tape, TransformedFunction


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, *, detach: bool = False) -> Function:
    """Return a function that computes the gradient of the scalar-valued `f`.

    The gradient has the structure of the argument at `argnums`; a tuple of `argnums` gives a tuple of gradients.
    With `has_aux`, `f` returns (value, aux) and the result is (gradient, aux).
    Results are differentiable Values if the output depends on a Value created before the call, and floats otherwise.
    With `detach`, such Values are constants and the results are floats.

    >>> grad(lambda p: p["a"] * p["b"] ** 2)({"a": 2.0, "b": 3.0})
    {'a': 9.0, 'b': 12.0}
    """
    return TransformedFunction(_grad, f, argnums, has_aux, detach)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, *, detach: bool = False) -> Function:
    """Return a function that computes (value, gradient) of the scalar-valued `f`, in one call of `f`.

    The options are those of `grad`. With `has_aux`, the result is ((value, aux), gradient).

    >>> value_and_grad(lambda x, y: x * y, argnums=(0, 1))(2.0, 3.0)
    (6.0, (3.0, 2.0))
    """
    return TransformedFunction(_value_and_grad, f, argnums, has_aux, detach)


def _grad(f: Function, argnums: Argnums, has_aux: bool, detach: bool, /, *args: Any, **kwargs: Any) -> Any:
    value, gradient = _value_and_grad(f, argnums, has_aux, detach, *args, **kwargs)
    return (gradient, value[1]) if has_aux else gradient


def _value_and_grad(f: Function, argnums: Argnums, has_aux: bool, detach: bool, /, *args: Any, **kwargs: Any) -> Any:
    tape = Tape(partial(f, **kwargs), args, argnums, detach, _flatten_scalar_and_aux if has_aux else flatten_scalar)
    gradient = unflatten(tape.input_treedef, tape.convert_results(tape.compute_gradient()))
    results = tape.convert_results(tape.outputs)
    value = next(results)
    if not has_aux:
        return value, gradient
    aux_leaves, aux_treedef = tape.output_treedef
    aux_leaves = [next(results) if isinstance(leaf, (Value, float)) else leaf for leaf in aux_leaves]
    return (value, unflatten(aux_treedef, iter(aux_leaves))), gradient


def flatten_scalar(result: Any) -> tuple[list[Number], TreeDef]:
    """`flatten` for a result that must be a single leaf."""
    if isinstance(result, Value):
        return [result], LEAF
    if isinstance(result, (list, tuple, dict)) or replace_arrays((flattened := flatten(result))[1]) is not LEAF:
        raise TypeError(
            f"A gradient needs a function that returns one number, but this one returned {type(result).__name__}. "
            "Use jacobian for several outputs, or has_aux=True to return auxiliary data."
        )
    return flattened[0], LEAF


def _flatten_scalar_and_aux(result: Any) -> tuple[list[Number], tuple[list[Any], TreeDef]]:
    """Return the scalar output followed by the Values and floats in aux, and the flattened aux."""
    if not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise TypeError("With has_aux=True the function must return a pair (value, aux), where value is one number.")
    outputs, _ = flatten_scalar(result[0])
    aux_leaves, aux_treedef = flatten(result[1], _is_aux_leaf)
    outputs += [leaf for leaf in aux_leaves if isinstance(leaf, (Value, float))]
    return outputs, (aux_leaves, aux_treedef)


def _is_aux_leaf(obj: Any) -> bool:
    """Only containers that may hold Values are traversed, so that any other array in aux comes back unchanged."""
    if hasattr(obj, "__array__") and (hasattr(obj, "dtype") or hasattr(obj, "iterrows")):
        array = to_numpy(obj) if hasattr(obj, "to_numpy") else obj
        return getattr(array.dtype, "kind", None) != "O" or not any(isinstance(x, Value) for x in array.flat)
    return not isinstance(obj, (list, tuple, dict))

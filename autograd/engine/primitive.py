"""Operations that users define. Their formulas are wrapped so that they behave like those in the table."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from autograd.engine.conversion import is_real
from autograd.engine.graph import Formula
from autograd.engine.trace_state import TracingError, tracing
from autograd.engine.value import Number, Operation, Value, as_value, get_float

# What a formula that supports only floats raises when it is given a Value.
_FLOAT_ONLY_ERRORS = (TypeError, AttributeError)


def primitive(forward: Callable[..., Any], *partials: Formula | None, name: str | None = None) -> Operation:
    """Return a new differentiable function, from `forward(*operands)` and one `partial(out, *operands)` per operand.

    A partial of None passes nothing back. Higher derivatives need partials that are written with arithmetic and
    autograd's functions, and `jit` needs that of `forward` too.

    >>> cube = primitive(lambda x: x**3, lambda out, x: 3 * x**2, name="cube")
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0
    """
    if not (callable(forward) and partials and all(formula is None or callable(formula) for formula in partials)):
        raise TypeError(
            "primitive needs a forward function, then one function (out, *operands) or None for each operand, "
            'as in primitive(lambda x: x * x, lambda out, x: 2 * x, name="square").'
        )
    name = name or str(getattr(forward, "__name__", "primitive")).replace("<lambda>", "primitive")
    _check_signature(forward, len(partials), f"There are {len(partials)} partial(s), so {name}'s forward(*operands)")
    for formula in filter(None, partials):
        _check_signature(formula, 1 + len(partials), f"Each partial(out, *operands) of {name}")
    wrapped = tuple(None if formula is None else partial(_evaluate_partial, name, formula) for formula in partials)
    return Operation(name, partial(_evaluate_forward, name, forward), wrapped)


def get_signature(function: Formula) -> inspect.Signature:
    """inspect.signature, without evaluating annotations, which may name types that only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def _check_signature(formula: Formula, argument_count: int, description: str) -> None:
    try:
        get_signature(formula).bind(*range(argument_count))
    except ValueError:  # some built-in functions have no signature
        pass
    except TypeError as error:
        raise TypeError(f"{description} must take {argument_count} argument(s), but fails with: {error}.") from None


def _evaluate_forward(name: str, formula: Formula, *operands: Number) -> Any:
    try:
        return _evaluate_formula(f"the forward function of {name}", formula, *operands)
    except _FLOAT_ONLY_ERRORS as error:
        if not _contains_values(operands):  # only the compiler passes Values
            raise
        raise _make_tracing_error(name, "forward function") from error


def _evaluate_partial(name: str, formula: Formula, *arguments: Number) -> Any:
    evaluate = partial(_evaluate_formula, f"a partial of {name}", formula)
    try:
        return evaluate(*arguments)
    except _FLOAT_ONLY_ERRORS as error:
        if not _contains_values(arguments):
            raise
        if tracing.get():
            raise _make_tracing_error(name, "partials") from error
    # The derivative is still right as a number. Only differentiating it again is an error.
    partials = (partial(_raise_first_order_only, name),) * len(arguments)
    return Operation(f"derivative of {name}", evaluate, partials)(*arguments)


def _evaluate_formula(description: str, formula: Formula, *arguments: Number) -> Any:
    try:
        result = formula(*arguments)
        if isinstance(result, complex):
            raise ArithmeticError(f"The result {result} is not a real number.")
    except ArithmeticError as error:
        try:  # Python's floats raise or turn complex where IEEE gives inf or nan. Values do not.
            result = formula(*map(as_value, arguments))
        except _FLOAT_ONLY_ERRORS:
            error.add_note(f"This came from {description}.")
            raise error from None
        return result if _contains_values(arguments) else get_float(result)
    except Exception as error:
        error.add_note(f"This came from {description}.")
        raise
    if is_real(result):
        return float(result)
    if not isinstance(result, Value):
        raise TypeError(f"Expected one real number from {description}, but got {type(result).__name__} {result!r:.60}.")
    if not _contains_values(arguments):
        raise TypeError(
            f"Given floats, {description} returned a Value, whose gradient would be lost. "
            "Make every Value that it uses an operand."
        )
    return result


def _contains_values(arguments: tuple[Number, ...]) -> bool:
    return any(isinstance(argument, Value) for argument in arguments)


def _make_tracing_error(name: str, formula_name: str) -> TracingError:
    return TracingError(
        f"The operation {name} cannot be compiled, because its {formula_name} cannot be traced. Use arithmetic and "
        "autograd's functions there (autograd.exp for math.exp, where for if), or run the function uncompiled."
    )


def _raise_first_order_only(name: str, *_: Number) -> NoReturn:
    raise TypeError(
        f"The operation {name} has first derivatives only, because its partials support only floats. "
        "Write them with arithmetic and autograd's functions, such as autograd.exp for math.exp."
    )

"""Checks backpropagation against finite differences, and locates the faulty operation."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product, starmap
from math import inf, isfinite, isinf, nan, ulp
from typing import Any

from autograd.checks.finite_differences import DerivativeTest, Status
from autograd.engine.backward import backpropagate, topological_order
from autograd.engine.value import OPERATIONS, Value, as_value, get_float
from autograd.pytree import AttributeName, flatten, iter_leaves_with_paths, unflatten
from autograd.transforms.signature import Function, get_parameters
from autograd.transforms.vjp import gradients

_UNKNOWN_CAUSE = (
    "No operation is wrong in isolation. Look for a part of the computation that leaves the graph "
    "through .data or .detach(), or for an intermediate gradient that underflows."
)


class GradientError(AssertionError):
    """A gradient check failed."""


@dataclass(frozen=True)
class Comparison:
    """One derivative, by backpropagation (`analytic`) and by finite differences (`numeric` ± `error`)."""

    name: str
    analytic: float
    numeric: float
    error: float
    status: Status

    @property
    def conclusive(self) -> bool:
        return self.status not in (Status.NONSMOOTH, Status.ROUNDOFF)

    def format_values(self) -> str:
        numeric = f"{self.numeric:.10g} ± {self.error:.1g}" if self.error < inf else "nothing"
        return f"backpropagation gives {self.analytic:.10g}, finite differences give {numeric}"

    def __str__(self) -> str:
        return f"{self.name} {self.status.value}: {self.format_values()}"


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a check that found no mismatch. It is true if every comparison is conclusive."""

    comparisons: tuple[Comparison, ...]

    @property
    def conclusive(self) -> bool:
        return all(comparison.conclusive for comparison in self.comparisons)

    def __bool__(self) -> bool:
        return self.conclusive

    def __repr__(self) -> str:
        inconclusive = [comparison for comparison in self.comparisons if not comparison.conclusive]
        count, shown = len(self.comparisons), inconclusive or self.comparisons
        outcome = f"is inconclusive for {len(inconclusive)} of" if inconclusive else "passed for"
        lines = [f"Gradient check {outcome} {count} derivative{'s' * (count > 1)}.", *map(str, shown[:10])]
        return "\n  ".join(lines + [f"and {len(shown) - 10} more"] * (len(shown) > 10))


def gradcheck(f: Function, *args: Any, order: int = 1) -> Report:
    """Compare every derivative of `f` at `args`, up to `order`, with finite differences.

    A wrong derivative raises GradientError. If a comparison is inconclusive, as at a kink, it warns and the report is
    false. Arguments and results may be numbers, or lists, tuples, dicts, dataclasses and arrays of them.

    >>> report = gradcheck(lambda x, y: x * y, 2.0, 3.0)
    >>> [(comparison.name, comparison.analytic) for comparison in report.comparisons]
    [('df/dx', 3.0), ('df/dy', 2.0)]
    """
    report = compare_derivatives(f, args, order)
    if not report:
        warnings.warn(f"{report}\nTry another point.", stacklevel=2)
    return report


def compare_derivatives(f: Function, args: Sequence[Any], order: int) -> Report:
    """`gradcheck` without the warning."""
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be an integer of at least 1, but is {order!r}.")
    leaves, treedef = flatten(tuple(args))
    point = list(map(get_float, leaves))
    named_args = zip(_get_argument_names(f, len(args)), args)
    input_names = [leaf_name for name, argument in named_args for leaf_name in _format_leaf_names(name, argument)]

    def call_flat(*xs: Value) -> Any:
        return f(*unflatten(treedef, iter(xs)))

    primal = _Evaluation(call_flat, point, 0)
    output_names = _format_leaf_names("f", primal.result)
    _validate_function(primal, _Evaluation(call_flat, point, 0), leaves)
    comparisons: list[Comparison] = []
    for output_order in range(order):  # the derivatives of one order are the outputs for the next
        evaluation = _Evaluation(call_flat, point, output_order) if output_order else primal
        names = list(starmap(_format_derivative_name, product(output_names, *[input_names] * (output_order + 1))))
        by_index: dict[int, Comparison] = {}
        for i in range(len(point)):
            location = f"{input_names[i]} = {point[i]!r}"
            for j, comparison in enumerate(evaluation.compare_outputs(i)):
                index = j * len(point) + i
                comparison = replace(comparison, name=names[index])
                by_index[index] = _diagnose_comparison(comparison, evaluation, primal, i, j, location)
        comparisons += [by_index[index] for index in sorted(by_index)]
    return Report(tuple(comparisons))


def compute_derivatives(result: Any, inputs: Sequence[Value], order: int) -> list[Value]:
    """Return all derivatives of `result` of one `order`, as a flat list in which the last input varies fastest."""
    outputs, _ = flatten(result)
    for _ in range(order):
        outputs = [derivative for output in outputs for derivative in gradients(output, inputs)]
    return list(map(as_value, outputs))


class _Evaluation:
    """The graph of `f`, or of its derivatives of some `order`, at `point`. `i` indexes inputs and `j` outputs."""

    def __init__(self, f: Function, point: Sequence[float], order: int) -> None:
        self.f, self.point, self.order = f, point, order
        self.inputs = [Value(x) for x in point]
        self.result = f(*self.inputs)
        self.outputs = compute_derivatives(self.result, self.inputs, order)
        self.output_data = [float(output.data) for output in self.outputs]
        self._tangent_cache: dict[int, dict[Value, float]] = {}
        self._fault_cache: dict[tuple[Value, int, int], str | None] = {}

    @cached_property
    def adjoints(self) -> list[dict[Value, float]]:
        """For each output, its derivative with respect to each node."""
        return [backpropagate(topological_order([output]), {output: 1.0}) for output in self.outputs]

    @cached_property
    def edges(self) -> dict[Value, list[tuple[Value, float | None]]]:
        """The (operand, local derivative) pairs of each node that has an adjoint, in topological order."""
        reached = set().union(*self.adjoints)
        return {
            node: [(a, local) for a, local in zip(node.operands, node.local_derivatives()) if isinstance(a, Value)]
            for node in topological_order(self.outputs)
            if node in reached
        }

    @cached_property
    def max_derivative(self) -> float:
        derivatives = (adjoints.get(x, 0.0) for adjoints in self.adjoints for x in self.inputs)
        return max(_iter_finite_magnitudes(derivatives), default=0.0)

    def get_tangents(self, i: int) -> dict[Value, float]:
        """Return the derivative with respect to input i of each node that depends on it, in topological order."""
        if i not in self._tangent_cache:
            tangents = {self.inputs[i]: 1.0}
            for node, edges in self.edges.items():
                if terms := [local * tangents[a] if local else 0.0 for a, local in edges if a in tangents]:
                    tangents[node] = sum(terms)
            self._tangent_cache = {i: tangents}  # inputs are checked one at a time, so one entry suffices
        return self._tangent_cache[i]

    def find_active_nodes(self, i: int, j: int) -> list[Value]:
        """Return the operations that depend on input i and affect output j, in topological order."""
        return [node for node in self.get_tangents(i) if node.op and self.adjoints[j].get(node)]

    def get_rounded_values(self, j: int) -> list[float]:
        """Return the integer that each rounding operation produced. If one changes, a discontinuity was crossed."""
        floor, ceil, floordiv, mod = (OPERATIONS[name] for name in ("floor", "ceil", "floordiv", "mod"))
        nodes = [node for node in self.adjoints[j] if node.op in (floor, ceil, floordiv, mod)]
        return [floordiv(*node.operand_data) if node.op is mod else node.data for node in nodes]

    def perturb_input(self, i: int, x: float) -> _Evaluation | None:
        """Evaluate again with input i set to `x`. Return None outside the domain of f."""
        try:
            with warnings.catch_warnings(action="ignore"):
                perturbed = _Evaluation(self.f, [*self.point[:i], x, *self.point[i + 1 :]], self.order)
        except Exception:  # f succeeded at the original point, so this is a domain error
            return None
        return perturbed if len(perturbed.outputs) == len(self.outputs) else None

    def compare_outputs(self, i: int) -> Iterator[Comparison]:
        """Yield a Comparison for the derivative of each output with respect to input i."""

        @cache
        def evaluate_outputs(x: float) -> list[float]:
            evaluation = self if x == self.point[i] else self.perturb_input(i, x)
            return evaluation.output_data if evaluation else [nan] * len(self.outputs)

        def evaluate_output(j: int, x: float) -> float:
            return evaluate_outputs(x)[j]

        def evaluate_derivative(j: int, x: float) -> float:
            other = self.perturb_input(i, x)
            if other and all(a - b == 0 for a, b in zip(self.get_rounded_values(j), other.get_rounded_values(j))):
                return other.adjoints[j].get(other.inputs[i], 0.0)
            return nan

        for j, (y, adjoints) in enumerate(zip(self.output_data, self.adjoints)):
            analytic, nodes = adjoints.get(self.inputs[i], 0.0), self.find_active_nodes(i, j)
            if not (isfinite(y) and isfinite(self.point[i])):
                yield Comparison("", analytic, nan, inf, Status.NONSMOOTH)
                continue
            tangents = self.get_tangents(i)
            # Each operation's rounding error reaches the output in proportion to its adjoint.
            rounding_errors = _iter_finite_magnitudes(adjoints[node] * _bound_rounding_error(node) for node in nodes)
            status, estimate = DerivativeTest(
                self.point[i],
                analytic,
                partial(evaluate_output, j),
                cache(partial(evaluate_derivative, j)),
                rounding_error=ulp(y) + sum(rounding_errors),
                # Inside a primitive, 1 + x or single precision can absorb a perturbation entirely.
                quantization=1e-7 * sum(_iter_finite_magnitudes(adjoints[n] * (1 + abs(n.data)) for n in nodes)),
                max_term=max(_iter_finite_magnitudes(adjoints[node] * tangents[node] for node in nodes), default=0.0),
                max_derivative=self.max_derivative,
            ).run()
            yield Comparison("", analytic, estimate.derivative, estimate.error, status)

    def find_faulty_operation(self, nodes: Sequence[Value], i: int, order: int) -> str | None:
        """Describe the first of `nodes` that fails the check in isolation."""
        for node in nodes:
            for index, operand in enumerate(node.operands):
                if isinstance(operand, Value) and self.get_tangents(i).get(operand):
                    if (node, index, order) not in self._fault_cache:
                        self._fault_cache[node, index, order] = _check_operation(node, index, order)
                    if fault := self._fault_cache[node, index, order]:
                        return fault
        return None


def _iter_finite_magnitudes(values: Iterable[float]) -> Iterator[float]:
    return map(abs, filter(isfinite, values))


def _bound_rounding_error(node: Value) -> float:
    if node.op and node.op.variadic:  # a sum rounds at the magnitude of its terms, which may cancel
        terms = zip(node.operand_data, node.op.partials[0](node.data, node.operand_data))
        return ulp(node.data) + sum(ulp(operand * derivative) for operand, derivative in terms if derivative)
    return ulp(node.data)


def _check_operation(node: Value, index: int, order: int) -> str | None:
    """Return a message if the derivative of `node` in its operand at `index` is wrong."""
    op, operands = node.op, node.operand_data
    if op is None or not all(map(isfinite, operands)):
        return None
    isolated = _Evaluation(lambda x: op(*operands[:index], x, *operands[index + 1 :]), [operands[index]], order)
    (comparison,) = isolated.compare_outputs(0)
    if comparison.status is not Status.MISMATCH:
        return None
    derivative = f"derivative of order {order + 1}" if order else "partial derivative"
    subject = f"the {derivative} of {_format_call(node)} in operand {index}"
    return f"The operation at fault is {op.name}. For {subject}, {comparison.format_values()}."


def _diagnose_comparison(
    comparison: Comparison, evaluation: _Evaluation, primal: _Evaluation, i: int, j: int, location: str
) -> Comparison:
    """Raise GradientError for a mismatch, or for an inconclusive comparison that depends on a faulty operation."""
    if comparison.status is Status.MATCH:
        return comparison
    is_mismatch = comparison.status is Status.MISMATCH
    cause = evaluation.find_faulty_operation(evaluation.find_active_nodes(i, j), i, 0)
    if is_mismatch and not cause and not isfinite(comparison.analytic):
        cause = _find_overflow(topological_order([evaluation.outputs[j]]))
        if not cause:  # an infinite intermediate value or derivative, as of log or sqrt at 0, marks a domain boundary
            return replace(comparison, status=Status.NONSMOOTH)
    if is_mismatch and not cause and evaluation.order:
        cause = primal.find_faulty_operation(list(primal.get_tangents(i)), i, evaluation.order)
    if is_mismatch or cause:
        finding = "is wrong" if is_mismatch else "is inconclusive, but depends on a wrong derivative"
        summary = f"At {location}, {comparison.name} {finding}: {comparison.format_values()}."
        raise GradientError(f"{summary}\n{cause or _UNKNOWN_CAUSE}")
    return comparison


def _find_overflow(nodes: Sequence[Value]) -> str | None:
    for node in nodes:
        magnitudes = list(map(abs, node.operand_data))
        if node.op and isinf(node.data) and min(magnitudes) > 0 and 1 < max(magnitudes) < inf:  # poles are at 0 and ±1
            return f"The operation at fault is {node.op.name}: {_format_call(node)} overflows."
    return None


def _format_call(node: Value) -> str:
    assert node.op is not None
    return f"{node.op.name}({', '.join(map(repr, node.operand_data[:6]))}{', ...' * (len(node.operand_data) > 6)})"


def _validate_function(first: _Evaluation, second: _Evaluation, leaves: Sequence[Any]) -> None:
    """Raise ValueError if two evaluations at the same point show that a check would be meaningless."""
    if not (first.inputs and first.outputs):
        raise ValueError("There is nothing to check. Pass f's arguments after f, and have f return a number.")
    if repr(first.output_data) != repr(second.output_data):
        raise ValueError("f returned different results for the same arguments. Draw any random numbers outside f.")
    used = set(topological_order(first.outputs))
    if any(isinstance(leaf, Value) and leaf in used and copy not in used for leaf, copy in zip(leaves, first.inputs)):
        raise ValueError("f ignores an argument and uses the original Value instead. Compute from f's own arguments.")


def _get_argument_names(f: Function, count: int) -> list[str]:
    names = [p.name for p in get_parameters(f) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"args[{i}]" for i in range(len(names), count)]


def _format_leaf_names(name: str, tree: Any) -> list[str]:
    """Return the expression for each leaf of `tree`, such as p['w'][0]."""
    return [
        name + "".join(f".{key}" if isinstance(key, AttributeName) else f"[{key!r}]" for key in path)
        for path, _ in iter_leaves_with_paths(tree)
    ]


def _format_derivative_name(output_name: str, *input_names: str) -> str:
    power = f"^{len(input_names)}" if len(input_names) > 1 else ""
    return f"d{power}{output_name}/d{' d'.join(input_names)}"

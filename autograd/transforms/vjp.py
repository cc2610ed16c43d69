"""Vector-Jacobian products on Values: each gradient is itself a graph, which can be differentiated or compiled.

A node's cotangent is one dot product of its consumers' cotangents and their partial derivatives. The backward pass of a
matrix-vector product is therefore a set of dot products with a common operand list, like its forward pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from autograd.engine.backward import topological_order
from autograd.engine.conversion import is_real
from autograd.engine.graph import ZeroSlope
from autograd.engine.operations import where
from autograd.engine.reductions import dot, total
from autograd.engine.trace_state import tracing
from autograd.engine.value import Condition, Number, Value, as_value, get_float, get_primals


@dataclass(eq=False, slots=True)
class _Predicate:
    """The condition under which a cotangent contributes. A traced `where` selects its branch only at run time."""

    condition: Any
    parent: _Predicate | None = None
    selection: tuple[Any, int] | None = None  # the key of the selection that this is a branch of, and its branch count


_MULTIPLIES, _BLOCKS, _ = ZeroSlope
_ALWAYS = _Predicate(True)
# The contributions to a node's cotangent, as (predicate, cotangent, derivative) triples. The list is flat because a
# tuple per term would add garbage collector overhead.
_Terms = list[Any]


def gradients(output: Number, inputs: Iterable[Value], *, detach: bool = False) -> list[Any]:
    """Return the derivative of `output` with respect to each of `inputs`, for a graph that is already built.

    An input may be an inner node. The results are differentiable Values, or floats with `detach`. No `.grad` changes.

    >>> x = Value(2.0)
    >>> (first,) = gradients(x**3, [x])
    >>> first.data, gradients(first, [x], detach=True)
    (12.0, [12.0])
    """
    if isinstance(inputs, Value):
        raise TypeError("gradients needs a list of inputs. For a single input, write gradients(y, [x]).")
    inputs = list(inputs)
    if not (isinstance(output, Value) or is_real(output)):
        raise TypeError(f"gradients needs one Value as its output, but got {type(output).__name__}.")
    if not all(isinstance(x, Value) for x in inputs):
        raise TypeError("gradients needs Values as its inputs. Wrap each number in Value before computing with it.")
    results = map(as_value, compute_vjp([output], [1.0], inputs))
    return list(map(Value.detach if tracing.get() else get_float, results) if detach else results)


def compute_vjp(outputs: Sequence[Number], cotangents: Sequence[Number], inputs: Sequence[Value]) -> list[Number]:
    """Return the gradient of dot(outputs, cotangents) in `inputs`, holding `cotangents` constant."""
    nodes = find_paths(inputs, outputs)
    terms: dict[int, _Terms] = {id(node): [] for node in (*inputs, *nodes)}
    for output, cotangent in zip(outputs, cotangents):
        if isinstance(output, Value) and id(output) in terms:
            terms[id(output)] += _ALWAYS, cotangent, 1.0

    predicates = _PredicateTable()
    for node in reversed(nodes):
        if node_terms := terms[id(node)]:
            predicate, cotangent = predicates.sum_terms(node_terms)
            node_terms[:] = predicate, cotangent, 1.0  # the node may also be an input
            _propagate_cotangent(node, predicate, cotangent, terms, predicates)
    results = (predicates.sum_terms(terms[id(x)]) for x in inputs)
    return [
        result if predicate is _ALWAYS else where(predicate.condition, result, 0.0) for predicate, result in results
    ]


def find_paths(inputs: Sequence[Value], outputs: Iterable[Number]) -> list[Value]:
    """Return the nodes on a path from `inputs` to `outputs`, in topological order. Only they pass a cotangent back."""
    reached, nodes = set(map(id, inputs)), []  # a Tracer cannot be hashed
    for node in topological_order(outputs, since=min([x.sequence_number for x in inputs], default=0)):
        if not reached.isdisjoint(map(id, node.operands)):
            reached.add(id(node))
            nodes.append(node)
    return nodes


def _propagate_cotangent(
    node: Value, predicate: _Predicate, cotangent: Any, terms: dict[int, _Terms], predicates: _PredicateTable
) -> None:
    """Append a term for each operand of `node` that is in `terms`."""
    op, operands = node.op, node.operands
    primals = get_primals(node, operands)
    assert op is not None
    derivatives = op.partials[0](node, primals) if op.variadic else None
    for index, operand in enumerate(operands):
        if (operand_terms := terms.get(id(operand))) is None or not (derivatives or op.partials[index]):
            continue
        derivative = derivatives[index] if derivatives else op.partials[index](node, *primals)
        if op.zero_slope is _MULTIPLIES:
            operand_terms += predicate, cotangent, derivative
        elif op.zero_slope is _BLOCKS:
            operand_terms += predicate, _multiply_masked(cotangent, derivative), 1.0
        elif isinstance(derivative, Condition):
            operand_terms += predicates.conjoin(predicate, node, index, derivative), cotangent, 1.0
        elif derivative:
            operand_terms += predicate, cotangent, 1.0


def _multiply_masked(cotangent: Number, derivative: Any) -> Any:
    """Return cotangent * derivative, but exactly 0 where `derivative` is 0, even if `cotangent` is inf or nan."""
    if isinstance(derivative, (bool, Condition)):
        return where(derivative, cotangent, 0.0)
    return where(derivative != 0, cotangent * derivative, 0.0)


def _sum_products(terms: _Terms) -> Any:
    if len(terms) == 3:
        _, cotangent, derivative = terms
        return cotangent if type(derivative) is float and derivative == 1 else cotangent * derivative
    return dot(terms[1::3], terms[2::3])


class _PredicateTable:
    """Interns predicates, so that terms with equal predicates can be grouped by identity."""

    def __init__(self) -> None:
        self._interned: dict[Any, _Predicate] = {}

    def conjoin(self, parent: _Predicate, node: Value, index: int, is_selected: Condition) -> _Predicate:
        """Return the predicate that `parent` holds and `node` selects its operand at `index`."""
        operands = node.operands
        selection = ((parent, id(operands[0]), node.op), len(operands) - 1)
        if (selection, index) not in self._interned:
            condition = is_selected if parent is _ALWAYS else parent.condition & is_selected
            self._interned[selection, index] = _Predicate(condition, parent, selection)
        return self._interned[selection, index]

    def sum_terms(self, terms: _Terms) -> tuple[_Predicate, Any]:
        """Return the disjunction of the predicates of `terms`, and the sum of the terms whose predicate holds."""
        if not terms:
            return _ALWAYS, 0.0
        if len(terms) == 3 or not self._interned:
            return terms[0], _sum_products(terms)
        groups: dict[_Predicate, _Terms] = {}
        for offset in range(0, len(terms), 3):
            groups.setdefault(terms[offset], []).extend(terms[offset : offset + 3])
        if len(groups) == 1:
            return terms[0], _sum_products(terms)
        disjunction = self._disjoin(tuple(groups))
        subtotals = ((predicate, _sum_products(group)) for predicate, group in groups.items())
        return disjunction, total(
            subtotal if predicate is disjunction else where(predicate.condition, subtotal, -0.0)
            for predicate, subtotal in subtotals
        )

    def _disjoin(self, predicates: tuple[_Predicate, ...]) -> _Predicate:
        if predicates not in self._interned:
            # The disjunction of all branches of a selection simplifies to their parent.
            branch_counts: Counter[Any] = Counter()
            covered, worklist = set(predicates), list(predicates)
            for predicate in worklist:
                selection, parent = predicate.selection, predicate.parent
                branch_counts[selection] += 1
                if selection and branch_counts[selection] == selection[1] and parent not in covered:
                    assert parent is not None
                    covered.add(parent)
                    worklist.append(parent)
            roots = [_ALWAYS] if _ALWAYS in covered else [p for p in worklist if p.parent not in covered]
            disjunction = roots[0] if len(roots) == 1 else _Predicate(reduce(or_, [p.condition for p in roots]))
            self._interned[predicates] = disjunction
        return self._interned[predicates]

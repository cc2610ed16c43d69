"""A step-by-step derivation of one gradient by the chain rule.

The number of paths can be exponential, so no path is expanded past a node with several users. That node's gradient
gets its own equation, with one term per user, as in backpropagation.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from autograd import Value, total
from viz.analysis.gradient_graph import Edge, GradientGraph, has_label
from viz.analysis.neuron_matching import get_op_name
from viz.chain_rule.notation import Expressions, LatexNotation, TextNotation
from viz.formatting import format_count, format_label, format_list

MAX_EQUATIONS, MAX_TERMS, MAX_FACTORS = 3, 4, 5

MultiEdge = list[Edge]  # the parallel edges from a node to one user; x * x has two


@dataclass(frozen=True, repr=False)
class Explanation:
    """The result of `explain`.

    Attributes:
        text: The derivation as plain text, which `print` displays.
        latex: The derivation as LaTeX, which a notebook displays.
        gradient: The derivative of `root` with respect to `wrt`.
    """

    text: str
    latex: str
    gradient: float

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return self.latex


@dataclass
class Term:
    """The gradient of `end`, times the local derivatives on a path to `end`. Each path segment is one factor."""

    segments: list[list[MultiEdge]]
    end: Value
    contribution: float


@dataclass
class Equation:
    """The gradient of `node`, as a sum of `terms` and of the contributions that are `omitted` to respect MAX_TERMS."""

    node: Value
    terms: list[Term]
    omitted: list[float]


def explain(root: Value, wrt: Value) -> Explanation:
    """Derive the gradient of `root` with respect to `wrt` by the chain rule, symbolically and then numerically.

    Args:
        root: The output of the computation. It needs no backward pass.
        wrt: Any Value, such as one weight.

    Returns:
        An `Explanation`, with the attributes `text`, `latex` and `gradient`.

    Example:
        x = Value(3.0, label="x")
        print(viz.explain(x * x, x))  # ends in ∂out/∂x = (x + x) = (3 + 3) = 6
    """
    graph = GradientGraph(root, cotangent=1.0)
    if not isinstance(wrt, Value):
        raise TypeError(f"explain requires one Value as wrt, such as a single weight, but got {type(wrt).__name__}.")
    equations = _EquationBuilder(graph).build_equations(wrt)
    text, latex = (
        notation.format_document([*_Formatter(graph, notation).format_blocks(wrt, equations)])
        for notation in (TextNotation(), LatexNotation())
    )
    return Explanation(text, latex, graph.get_gradient(wrt))


class _EquationBuilder:
    """Selects the equations, terms and factors to display."""

    def __init__(self, graph: GradientGraph) -> None:
        self.graph = graph

    def build_equations(self, wrt: Value) -> list[Equation]:
        """Return the equations nearest to `wrt`, in the order of the backward pass."""
        equations: dict[Value, Equation] = {}
        queue = [wrt] if wrt in self.graph.gradients and wrt is not self.graph.root else []
        for node in queue:
            if node not in equations and len(equations) < MAX_EQUATIONS:
                equations[node] = self.build_equation(node)
                queue += [term.end for term in equations[node].terms if len(self.find_multiedges(term.end)) > 1]
        return [equations[node] for node in reversed(self.graph.nodes) if node in equations]

    def find_multiedges(self, node: Value) -> list[MultiEdge]:
        """Return the out-edges of `node` that propagate a gradient, grouped by user."""
        by_user: dict[Value, MultiEdge] = {}
        for edge in reversed(self.graph.out_edges[node]):
            if edge.contribution is not None:
                by_user.setdefault(edge.user, []).append(edge)
        return list(by_user.values())

    def build_equation(self, node: Value) -> Equation:
        multiedges = self.find_multiedges(node)
        sums = [total(edge.contribution or 0.0 for edge in multiedge) for multiedge in multiedges]
        by_magnitude = sorted(range(len(sums)), key=lambda i: -math.inf if math.isnan(sums[i]) else -abs(sums[i]))
        term_count = MAX_TERMS - (len(multiedges) > MAX_TERMS)
        terms = [self.build_term(multiedges[i], sums[i]) for i in sorted(by_magnitude[:term_count])]
        return Equation(node, terms, [sums[i] for i in by_magnitude[term_count:]])

    def build_term(self, first: MultiEdge, contribution: float) -> Term:
        segments = [[first]]
        while len(successors := self.find_multiedges(end := segments[-1][-1][0].user)) == 1:
            if self.is_factor_boundary(end, is_first=end is first[0].user):
                if len(segments) == MAX_FACTORS - 1 and successors[0][0].user is not self.graph.root:
                    break
                segments.append([])
            segments[-1].append(successors[0])
        return Term(segments, end, contribution)

    def is_factor_boundary(self, node: Value, is_first: bool) -> bool:
        """In a network, the intermediate nodes of a weighted sum or a loss get no factor, to keep terms short."""
        if not self.graph.applications or node in self.graph.neuron_nodes or has_label(node):
            return True
        return is_first and get_op_name(node) != "dot"


class _Formatter:
    """Formats equations in one notation, and defines the generated names that they reference."""

    def __init__(self, graph: GradientGraph, notation: TextNotation) -> None:
        self.graph, self.notation = graph, notation
        self.referenced: dict[Value, None] = {}

    def format_blocks(self, wrt: Value, equations: Sequence[Equation]) -> Iterator[str]:
        root, notation = self.graph.root, self.notation
        if not equations:
            yield from self.format_trivial_case(wrt)
            return
        body = []
        for equation in equations:
            name, user_count = self.use_name(equation.node), len(equation.terms) + len(equation.omitted)
            if user_count > 1:
                caption = f"{name} feeds {user_count:,} values, so its gradient is a sum with a term for each:"
            elif (use_count := len(equation.terms[0].segments[0][0])) > 1:
                caption = f"{name} is used {use_count:,} times in one operation, so its local derivative is a sum:"
            else:
                caption = f"{name} feeds one value, so its gradient is a product of local derivatives:"
            lhs = self.format_partial(root, equation.node)
            body += [notation.format_text(caption), notation.format_equation(lhs, self.format_expressions(equation))]
        preamble = list(self.format_definitions())
        derived = {root, *(equation.node for equation in equations)}
        if assumed := dict.fromkeys(t.end for equation in equations for t in equation.terms if t.end not in derived):
            names = format_list([*map(self.use_name, assumed)], 3)
            preamble.append(f"The same rule has already given the gradient of {names}.")
        yield from [notation.format_paragraph(preamble)] * bool(preamble) + body

    def format_trivial_case(self, wrt: Value) -> Iterator[str]:
        root, notation = self.use_name(self.graph.root), self.notation
        if wrt not in self.graph.out_edges:
            name = format_label(wrt.label) if has_label(wrt) else "wrt"
            reason = f"{root} was not computed from {name}:"
        else:
            name = self.use_name(wrt)
            blocked = f"Every path from {name} to {root} has a step that passes no gradient:"
            reason = "A value's derivative with respect to itself is 1:" if wrt is self.graph.root else blocked
        yield notation.format_text(reason)
        result = notation.format_number(self.graph.get_gradient(wrt))
        yield notation.format_equation(notation.format_partial(root, name), [[result]])

    def format_expressions(self, equation: Equation) -> Expressions:
        """Return the right-hand sides, from symbolic to numeric, omitting any that repeats its predecessor."""
        notation, terms, omitted = self.notation, equation.terms, equation.omitted
        omitted_text = [notation.format_text(format_count(len(omitted), "smaller term"))] * bool(omitted)
        omitted_sum = [total(omitted)] * bool(omitted)
        symbols, closed_forms, values = zip(*(zip(*self.format_factors(term)) for term in terms))
        expressions = [
            [self.format_partial(self.graph.root, equation.node)],
            [notation.dot.join(factors) for factors in symbols] + omitted_text,
            [notation.dot.join([f for f in factors if f != "1"] or ["1"]) for factors in closed_forms] + omitted_text,
            [notation.times.join(factors) for factors in values] + [*map(self.format_operand, omitted_sum)],
            [*map(self.format_operand, [term.contribution for term in terms] + omitted_sum)],
        ]
        result = self.graph.get_gradient(equation.node)
        distinct = [
            expression
            for previous, expression in pairwise(expressions)
            if " + ".join(expression) not in (" + ".join(previous), self.format_operand(result))
        ]
        return [*distinct, [notation.format_number(result)]]

    def format_factors(self, term: Term) -> Iterator[tuple[str, str, str]]:
        """Yield the symbol, closed form and value of each factor of `term`, starting at the root."""
        if term.end is not self.graph.root:
            symbol = self.format_partial(self.graph.root, term.end)
            yield symbol, symbol, self.format_operand(self.graph.get_gradient(term.end))
        for segment in reversed(term.segments):
            symbol = self.format_partial(segment[-1][0].user, segment[0][0].operand)
            derivative = math.prod(total(edge.derivative or 0.0 for edge in edges) for edges in segment)
            nontrivial = [
                edges for edges in segment if len(edges) > 1 or get_op_name(edges[0].user) not in ("add", "total")
            ]
            if (
                len(nontrivial) == 1
                and len(edges := nontrivial[0]) <= MAX_TERMS
                and all(closed_forms := [*map(self.format_closed_form, edges)])
            ):
                values = [self.format_operand(edge.derivative or 0.0) for edge in edges]
                yield symbol, _join_terms(closed_forms), _join_terms(values)
            else:
                yield symbol, symbol if nontrivial else "1", self.format_operand(derivative)

    def format_closed_form(self, edge: Edge) -> str:
        """Return the local derivative of `edge` in terms of the operands, or "" if it has no short form."""
        op, operands, notation = get_op_name(edge.user), edge.user.operands, self.notation
        if op in ("mul", "dot"):
            other = operands[edge.operand_index - len(operands) // 2]
            return (
                notation.format_name(self.use_name(other)) if isinstance(other, Value) else self.format_operand(other)
            )
        if op in ("add", "total", "sub", "neg"):
            return self.format_operand(edge.derivative or 0.0)
        return notation.format_derivative(format_label(op), self.use_name(edge.operand)) if len(operands) == 1 else ""

    def format_definitions(self) -> Iterator[str]:
        """Yield the lines that define the generated names referenced so far."""
        graph = self.graph
        unlabeled = [node for node in graph.nodes if node in self.referenced and not has_label(node)]
        if neuron_names := [graph.get_name(node) for node in unlabeled if node in graph.neuron_nodes]:
            yield "z0[1] means the weighted sum of neuron 1 in layer 0, and a0[1] means its activation."
        if any("#" in name for name in neuron_names):
            yield "#2 marks a neuron's second run, as on the second row of a batch."
        hidden = {node for node in graph.nodes if node not in self.referenced} - graph.neuron_nodes
        definitions = [
            f"{graph.get_name(node)} = "
            + (graph.format_value(node) if node.op is None else graph.format_formula(node, hidden=hidden))
            for node in unlabeled
            if node not in graph.neuron_nodes
        ]
        for start in range(0, len(definitions), 4):
            is_last = start + 4 >= len(definitions)
            yield f"{'   ' if start else 'Let'} {', '.join(definitions[start : start + 4])}{'.' if is_last else ','}"

    def use_name(self, node: Value) -> str:
        """Return the name of `node`, and record that it needs a definition."""
        self.referenced[node] = None
        return self.graph.get_name(node)

    def format_partial(self, output: Value, wrt: Value) -> str:
        return self.notation.format_partial(self.use_name(output), self.use_name(wrt))

    def format_operand(self, x: float) -> str:
        return f"({self.notation.format_number(x)})" if x < 0 else self.notation.format_number(x)


def _join_terms(terms: Sequence[str]) -> str:
    return terms[0] if len(terms) == 1 else f"({' + '.join(terms)})"

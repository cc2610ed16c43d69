"""The two output notations of a derivation: plain text and LaTeX."""

import re
from collections.abc import Sequence

from viz.formatting import format_number

Expressions = Sequence[Sequence[str]]  # equal expressions, each as the terms of a sum


class TextNotation:
    """Formats the elements of a derivation as Unicode text."""

    dot, times = " · ", " × "

    def format_name(self, name: str) -> str:
        return name

    def format_number(self, x: float) -> str:
        return format_number(x)

    def format_partial(self, output: str, wrt: str) -> str:
        return f"∂{output}/∂{wrt}"

    def format_derivative(self, function: str, argument: str) -> str:
        return f"{function}′({argument})"

    def format_text(self, text: str) -> str:
        return text

    def format_paragraph(self, lines: Sequence[str]) -> str:
        return "\n".join(lines)

    def format_equation(self, lhs: str, expressions: Expressions) -> str:
        line_break = "\n  " + " " * len(lhs)

        def join_terms(terms: Sequence[str]) -> str:
            return (" + " if sum(map(len, terms)) <= 56 else f"{line_break} + ").join(terms)

        return f"  {lhs}" + line_break.join(f" = {join_terms(terms)}" for terms in expressions)

    def format_document(self, blocks: Sequence[str]) -> str:
        return "\n\n".join(blocks)


class LatexNotation(TextNotation):
    """Formats the elements of a derivation as LaTeX, with names and text escaped."""

    dot, times = r" \cdot ", r" \times "

    # MathJax, KaTeX and LaTeX handle escapes inside \text differently, so these are emitted outside it.
    ESCAPES = {c: f"\\{c}" for c in "{}_%#&$"} | {c: f"{{{c}}}" for c in "<>|"}
    ESCAPES |= {"\\": r"{\backslash}", "^": r"\hat{\ }", "~": r"{\sim}", "-": r"\text{-}"}
    ESCAPES |= {"∂": r"{\partial}", "·": r"{\cdot}", "−": "{-}", "…": r"{\dots}"}

    def format_name(self, name: str) -> str:
        return name if re.fullmatch("[A-Za-z]", name) else self.format_text(name)

    def format_number(self, x: float) -> str:
        digits = format_number(x).replace("−", "-").replace("inf", r"\infty").replace("nan", r"\text{nan}")
        return re.sub(r"(?<=\d)e(-?\d+)", r"{\\times}10^{\1}", digits)

    def format_partial(self, output: str, wrt: str) -> str:
        return rf"\dfrac{{\partial {self.format_name(output)}}}{{\partial {self.format_name(wrt)}}}"

    def format_derivative(self, function: str, argument: str) -> str:
        return f"{{{self.format_text(function)}}}'({self.format_name(argument)})"

    def format_text(self, text: str) -> str:
        tokens = re.split(f"([{re.escape(''.join(self.ESCAPES))}])", text)
        return "".join(self.ESCAPES.get(token, rf"\text{{{token}}}") for token in tokens if token)

    def format_paragraph(self, lines: Sequence[str]) -> str:
        return r" \\ & ".join(map(self.format_text, lines))

    def format_equation(self, lhs: str, expressions: Expressions) -> str:
        def join_terms(terms: Sequence[str]) -> str:
            product_count = sum(term.count(self.dot) + term.count(self.times) for term in terms)
            return (" + " if product_count <= 6 else r" \\[2ex] &\quad {} + ").join(terms)  # fractions are narrow

        lines = r" \\[2ex] ".join(f"&= {join_terms(terms)}" for terms in expressions)
        return rf"\quad \begin{{aligned}} {lhs} {lines} \end{{aligned}}"

    def format_document(self, blocks: Sequence[str]) -> str:
        return r"$$\begin{aligned} " + r" \\ \\ ".join(f"& {block}" for block in blocks) + r" \end{aligned}$$"

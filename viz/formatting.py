"""Text formatting of numbers, labels and operations."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

MAX_LABEL_LENGTH = 80
MAX_FORMULA_LENGTH = 28

INFIX_SYMBOLS = {"add": "+", "sub": "−", "mul": "·", "div": "/", "pow": "^", "mod": "%", "floordiv": "//"}


def format_number(x: float, digits: int = 4) -> str:
    """Format `x` with `digits` significant digits, so that a small gradient never rounds to 0."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{x + 0.0:.{digits}g}").replace("-", "−")


def format_operand(x: float) -> str:
    """Format `x` as a right-hand operand: in parentheses if it is negative."""
    return f"({format_number(x)})" if x < 0 else format_number(x)


def format_sum(terms: Sequence[float]) -> str:
    """Format `terms` as a sum, such as "1 − 2 + 3"."""
    return format_number(terms[0]) + "".join(f" {'−' if x < 0 else '+'} {format_number(abs(x))}" for x in terms[1:])


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, pluralized unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], max_items: int = 6) -> str:
    """Join the first `max_items` of `items` with commas, and append the count of the remainder."""
    return ", ".join(items[:max_items]) + (f" and {len(items) - max_items:,} more" if len(items) > max_items else "")


def format_frequencies(names: Iterable[str], max_items: int = 3) -> str:
    """Format the `max_items` most frequent `names` with their counts, such as "32 sub, 1 total"."""
    counts = Counter(names).most_common()
    return ", ".join([f"{count:,} {name}" for name, count in counts[:max_items]] + ["…"] * (len(counts) > max_items))


def format_label(label: object) -> str:
    """Truncate `label` to MAX_LABEL_LENGTH, and replace non-printable characters with their Python escapes."""
    text = str(label)
    if len(text) > MAX_LABEL_LENGTH:
        text = text[: MAX_LABEL_LENGTH - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_operation(op: str, operands: Sequence[str], max_length: int = MAX_FORMULA_LENGTH) -> str:
    """Format `op` applied to `operands`. Above `max_length` characters, four or more operands are only counted."""
    terms = [f"({text})" if text.startswith("−") else text for text in operands]
    if op in INFIX_SYMBOLS and len(terms) == 2:
        return f"{terms[0] if op == 'pow' else operands[0]} {INFIX_SYMBOLS[op]} {terms[1]}"
    if op == "neg":
        return f"−{terms[0]}"
    if op == "dot":
        half = len(terms) // 2
        text, summary = " + ".join(map("{} · {}".format, terms, terms[half:])), f"dot of {format_count(half, 'pair')}"
    elif op == "total":
        text, summary = " + ".join(terms), f"total of {len(terms):,}"
    else:
        text, summary = f"{op}({', '.join(operands)})", f"{op} of {len(terms):,}"
    return text if len(text) <= max_length or len(terms) <= 3 else summary

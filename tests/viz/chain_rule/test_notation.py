import math
import re

from viz.chain_rule.notation import LatexNotation


def test_latex_special_characters_are_escaped(label):
    latex = LatexNotation().format_name(label)
    tokens = re.findall(r"\\text\{([^\\{}$%&#_^~<>|]*)\}|\{(\\backslash)\}|\\([{}$%&#_])|\{([<>|])\}|(.)", latex)
    assert not any(token[-1] for token in tokens)
    assert "".join("".join(token).replace(r"\backslash", "\\") for token in tokens) == label


def test_latex_formats_exponents_inf_and_nan():
    assert [LatexNotation().format_number(x) for x in (-1.5e-9, math.inf, math.nan)] == [
        r"-1.5{\times}10^{-9}",
        r"\infty",
        r"\text{nan}",
    ]

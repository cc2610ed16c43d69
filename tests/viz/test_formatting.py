import math

import pytest

from viz.formatting import format_number


@pytest.mark.parametrize(
    ("x", "expected"),
    [(1e-12, "1e−12"), (-123456.0, "−1.235e5"), (0.1 + 0.2, "0.3"), (-0.0, "0"), (1e100, "1e100"), (-math.inf, "−inf")],
)
def test_format_number_uses_significant_digits(x, expected):
    assert format_number(x) == expected

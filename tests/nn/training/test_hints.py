"""nn suggests jit=False for the errors that it avoids, and only for those."""

import pytest

import nn
from autograd import TracingError, Value, jit, vmap

WEIGHT = Value(1.0)
XS = list(range(20))


def fit_weight(model, xs, **options):
    return nn.fit(model, xs, optimizer=nn.SGD([WEIGHT], 0), epochs=1, **options)


def branch_on_input(x):
    return WEIGHT * x if x > 0 else -WEIGHT


ENTRY_POINTS = pytest.mark.parametrize("entry_point", [fit_weight, nn.predict, nn.classify])


@ENTRY_POINTS
def test_tracing_error_suggests_jit_false(entry_point):
    with pytest.raises(TracingError, match="Pass jit=False") as raised:
        entry_point(branch_on_input, XS)
    assert "branch_on_input" in [entry.name for entry in raised.traceback]
    entry_point(branch_on_input, XS, jit=False)


@ENTRY_POINTS
def test_ragged_rows_suggest_jit_false(entry_point):
    xs = [[1, 2]] * 19 + [[1]]
    with pytest.raises(ValueError, match=r"row 19 should have 2 items.*Pass jit=False"):
        entry_point(lambda row: WEIGHT * sum(row), xs)
    entry_point(lambda row: WEIGHT * sum(row), xs, jit=False)


def test_nested_calls_add_the_hint_once():
    with pytest.raises(TracingError) as raised:
        fit_weight(lambda x: WEIGHT * x, XS, on_epoch=lambda *_: nn.predict(branch_on_input, XS))
    assert str(raised.value).count("Pass jit=False") == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: nn.predict(jit(branch_on_input), XS, jit=False),
        lambda: nn.predict(sum, [[1, 2]] * 19 + [[1, None]]),
        lambda: nn.Standardize([[1, 2], [1]]),
        lambda: vmap(sum)([[1, 2], [1]]),
    ],
    ids=["already eager", "missing cell", "Standardize", "vmap"],
)
def test_no_hint_where_jit_false_would_not_help(call):
    with pytest.raises((TracingError, ValueError)) as raised:
        call()
    assert "Pass jit=False" not in str(raised.value)

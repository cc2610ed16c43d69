"""Adds nn's `jit=False` hint to autograd's compilation errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from autograd import TracingError
from autograd.table import RaggedRowsError

_HINT = " Pass jit=False to fit, predict or classify to run without compiling."


@contextmanager
def suggest_jit_false(jit: bool) -> Iterator[None]:
    """If `jit` is true, append the hint to errors that `jit=False` avoids. They keep their class and traceback."""
    try:
        yield
    except (TracingError, RaggedRowsError) as error:
        if jit:
            error.args = (str(error).removesuffix(_HINT) + _HINT,)  # a nested call may have appended it already
        raise

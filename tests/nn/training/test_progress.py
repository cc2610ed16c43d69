"""When fit shows its progress bar."""

import io
import sys

import pytest
import tqdm

import nn


@pytest.mark.parametrize(
    ("progress", "environment", "is_slow", "is_visible"),
    [
        (True, "pipe", False, True),
        (False, "terminal", True, False),
        (None, "pipe", True, False),
        (None, "terminal", False, False),
        (None, "terminal", True, True),
        (None, "notebook", True, True),
    ],
)
def test_progress_bar_visibility(progress, environment, is_slow, is_visible, jit, monkeypatch):
    stream, clock = io.StringIO(), [0.0]
    stream.isatty = lambda: environment == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(tqdm.std, "time", lambda: clock[0])
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if environment != "notebook":
        del sys.modules["ipykernel"]

    def advance_clock(epoch, history):
        clock[0] += 10 * is_slow

    history = nn.fit(
        nn.MLP(1, [1], seed=0),
        range(11),
        range(11),
        epochs=3,
        batch_size=4,
        on_epoch=advance_clock,
        progress=progress,
        jit=jit,
    )
    last_line = stream.getvalue().split("\r")[-1]
    assert (
        ("100%" in last_line and f"loss={history.loss[-1]:.3g}" in last_line) if is_visible else not stream.getvalue()
    )

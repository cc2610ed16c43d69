"""Weights and optimizer state come from the same step, at whichever line an interrupt lands."""

import sys
from itertools import count

import pytest

import nn
from autograd import Value

INTERRUPTED_FUNCTIONS = {"_run_epochs", "run_steps", "store_state", "write_values", "_apply_update", "step"}
INTERRUPTED_FUNCTIONS |= {"store_update", "restore_grads", "run_to_completion"}


class CountingRule(nn.Optimizer):
    slots = ("count",)

    def rule(self, weight, gradient, lr, step, count):
        return weight + 1, count + 1


class CountingStep(nn.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, lr)
        self.counts = {parameter: [0] for parameter in self.params}

    def step(self):
        self.steps += 1
        for parameter in self.params:
            parameter.data += 1
            self.counts[parameter][0] += 1


def interrupt_at_line(line_number, function):
    """Call `function`, raise KeyboardInterrupt before the given traced line, and return whether it was reached."""
    line_counter, previous_trace = count(), sys.gettrace()

    def trace_line(frame, event, _):
        if event == "line" and next(line_counter) == line_number:
            raise KeyboardInterrupt
        return trace_line

    sys.settrace(lambda frame, *_: trace_line if frame.f_code.co_name in INTERRUPTED_FUNCTIONS else None)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous_trace)
    return False


@pytest.mark.parametrize("cls", [CountingRule, CountingStep])
def test_interrupt_at_any_line_leaves_one_step(cls, jit):
    def check_interrupt(line_number):
        optimizer = cls([a := Value(0.0), b := Value(0.0)], 1)
        options = {"optimizer": optimizer, "epochs": 2, "on_epoch": lambda *_: None, "jit": jit}
        was_interrupted = interrupt_at_line(line_number, lambda: nn.fit(lambda x: a * x + b, [1.0], **options))
        counts = optimizer.state[0] if cls is CountingRule else [n for (n,) in optimizer.counts.values()]
        assert {a.data, b.data, *counts} == {optimizer.steps}
        assert a.grad == b.grad == 0
        return was_interrupted

    assert next(line_number for line_number in count() if not check_interrupt(line_number)) > 30

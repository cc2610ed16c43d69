"""A training loop in micrograd's style. Only the two imports differ."""

import random

import numpy as np

from autograd import Value
from nn import MLP


def test_a_micrograd_style_loop_learns_a_ring():
    random.seed(4)
    points = np.random.default_rng(4).uniform(-1, 1, size=(40, 2))
    labels = np.where((points**2).sum(axis=1) < 0.55, 1, -1)  # NumPy integers, which become the left operand of a Value
    model = MLP(2, [8, 8, 1])
    assert len(model.parameters()) == 105

    for step in range(150):
        outputs = [model([Value(coordinate) for coordinate in point]) for point in points]
        margins = [(1 + -label * output).relu() for label, output in zip(labels, outputs)]
        loss = sum(margins) * (1.0 / len(margins)) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.3 * (1 - step / 150) * p.grad

    assert sum((output.data > 0) == (label > 0) for label, output in zip(labels, outputs)) >= 38

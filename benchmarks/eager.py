"""Values and `backward`, against other engines that run scalar Python code as it stands."""

import sys
import tracemalloc
from functools import partial

import micrograd.engine
import micrograd.nn
import numpy as np
import torch
import xad.math
from xad.adj_1st import Real, Tape

import autograd
import nn
from benchmarks.harness import OURS, Implementation, format_duration, measure_best_seconds
from benchmarks.problems import (
    LORENZ_POINT,
    ROSENBROCK_POINT,
    damped_wave_error,
    lorenz,
    mixture_log_likelihood,
    pendulum,
    rosenbrock,
)

sys.setrecursionlimit(100_000)  # micrograd's backward pass recurses

FOUR_PARAMETERS = [0.5, 1.5, 2.0, 0.7]
create_tensor = partial(torch.tensor, dtype=torch.float64, requires_grad=True)


def differentiate_by_backward(create_leaf, f, point):
    inputs = [create_leaf(x) for x in point]
    f(inputs).backward()
    return [float(x.grad) for x in inputs]


def differentiate_by_xad(tape, f, point):
    with tape:
        tape.clearAll()  # one tape serves every call, which saves XAD its allocation
        inputs = [Real(x) for x in point]
        for x in inputs:
            tape.registerInput(x)
        tape.newRecording()
        output = f(inputs)
        tape.registerOutput(output)
        output.derivative = 1.0
        tape.computeAdjoints()
        return [x.derivative for x in inputs]


def create_xad_tape():
    with Tape() as tape:
        return tape


def compare_with_xad(f, point):
    return {
        OURS: partial(differentiate_by_backward, autograd.Value, f, point),
        "XAD": partial(differentiate_by_xad, create_xad_tape(), f, point),
    }


def compare_arithmetic(f, point):
    return compare_with_xad(f, point) | {
        "micrograd": partial(differentiate_by_backward, micrograd.engine.Value, f, point),
        "PyTorch": partial(differentiate_by_backward, create_tensor, f, point),
    }


def compare_functions(f, point=FOUR_PARAMETERS):
    """For an `f` that calls functions such as exp, which micrograd lacks."""
    return {
        OURS: partial(differentiate_by_backward, autograd.Value, partial(f, functions=autograd), point),
        "XAD": partial(differentiate_by_xad, create_xad_tape(), partial(f, functions=xad.math), point),
        "PyTorch": partial(differentiate_by_backward, create_tensor, partial(f, functions=torch), point),
    }


def compare_grad(f, point):
    return {OURS: partial(autograd.grad(f), point), "XAD": partial(differentiate_by_xad, create_xad_tape(), f, point)}


def compare_hessian(f, point):
    tensor = torch.tensor(point, dtype=torch.float64)
    return {OURS: partial(autograd.hessian(f), point), "PyTorch": partial(torch.autograd.functional.hessian, f, tensor)}


def evaluate_with_sums(model, x):
    """model(x) as micrograd writes it, with a node for each product and each addition."""
    for layer in model.layers:
        x = [neuron.activation(sum((w * a for w, a in zip(neuron.w, x)), neuron.b)) for neuron in layer.neurons]
    return x[0]


def compare_networks(evaluate):
    rows = np.random.default_rng(0).normal(size=(100, 3)).tolist()
    model, peer_model = nn.MLP(2, [16, 16, 1], seed=0), micrograd.nn.MLP(2, [16, 16, 1])
    for parameter, peer_parameter in zip(model.parameters(), peer_model.parameters()):
        peer_parameter.data = parameter.data

    def compute_gradient(model, predict):
        model.zero_grad()
        (sum((predict(row[:2]) - row[2]) ** 2 for row in rows) * (1 / len(rows))).backward()
        return [parameter.grad for parameter in model.parameters()]

    return {
        OURS: partial(compute_gradient, model, partial(evaluate, model)),
        "micrograd": Implementation(partial(compute_gradient, peer_model, peer_model), rounds=3),
    }


def count_nodes(f):
    return len(autograd.topological_order([f(list(map(autograd.Value, LORENZ_POINT)))]))


def measure_memory():
    def measure_bytes(create_leaf):
        tracemalloc.start()
        lorenz(list(map(create_leaf, LORENZ_POINT)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / count_nodes(lorenz)

    size, peer_size = map(measure_bytes, (autograd.Value, micrograd.engine.Value))
    return f"{size:.0f} bytes | micrograd {peer_size:.0f} bytes ({peer_size / size:.1f}×)"


def measure_scaling():
    functions = {steps: partial(lorenz, steps=steps) for steps in (71_430, 7_143)}  # 14 nodes per step
    runs = {
        steps: partial(differentiate_by_backward, autograd.Value, f, LORENZ_POINT) for steps, f in functions.items()
    }
    best = measure_best_seconds({steps: Implementation(run) for steps, run in runs.items()})
    large, small = (best[steps] / count_nodes(f) for steps, f in functions.items())
    return f"{format_duration(large)} | {large / small:.2f}× the {format_duration(small)} at 100,000 nodes"


CASES = {
    "Gradient, 100-dimensional Rosenbrock": partial(compare_arithmetic, rosenbrock, ROSENBROCK_POINT),
    "Gradient, 1,000 Euler steps of the Lorenz system": partial(compare_arithmetic, lorenz, LORENZ_POINT),
    "Gradient, 10,000 Lorenz steps": partial(compare_with_xad, partial(lorenz, steps=10_000), LORENZ_POINT),
    "Gradient, 200 steps of a pendulum": partial(compare_functions, pendulum),
    "Gradient, fit of a damped wave to 500 points": partial(compare_functions, damped_wave_error),
    "Gradient, Gaussian mixture on 300 points": partial(compare_functions, mixture_log_likelihood),
    "Forward and backward, `nn.MLP` 2-16-16-1 on 100 points": partial(compare_networks, nn.MLP.__call__),
    "The same, written with `sum(w * x ...)`": partial(compare_networks, evaluate_with_sums),
    "`grad`, 100-dimensional Rosenbrock": partial(compare_grad, rosenbrock, ROSENBROCK_POINT),
    "`hessian`, 20-dimensional Rosenbrock": partial(compare_hessian, rosenbrock, ROSENBROCK_POINT[:20]),
    "Memory per binary operation": measure_memory,
    "Time per node in a graph of a million": measure_scaling,
}

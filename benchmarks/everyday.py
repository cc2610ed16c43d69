"""Latency of prediction, setup, serialization, drawing and import. Only predictions have results to compare."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import autograd
import nn
import viz
from autograd.compiler import machine
from benchmarks.harness import OURS, Implementation


def make_torch_network(*sizes):
    layers = [torch.nn.Linear(*shape, dtype=torch.float64) for shape in zip(sizes, sizes[1:])]  # noqa: RUF007
    return torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1])


def without_result_check(runs):
    return {name: Implementation(run, lambda: None, rounds=3) for name, run in runs.items()}


def make_predict_case(row_count, precompiled=False):
    xs = np.random.default_rng(0).normal(size=(row_count, 64))
    model, torch_model = nn.MLP(64, [32, 10], seed=0), make_torch_network(64, 32, 10)
    torch_model.load_state_dict(
        dict(
            zip(torch_model.state_dict(), map(partial(torch.tensor, dtype=torch.float64), model.state_dict().values()))
        )
    )
    predict = partial(autograd.jit(model, detach=True), xs[0]) if precompiled else partial(nn.predict, model, xs)
    return {OURS: predict, "PyTorch": torch.no_grad()(lambda: torch_model(torch.from_numpy(xs)).tolist())}


def make_fit_setup_case(*sizes):
    """The total cost of the first step: tracing, planning and compiling."""
    model, xs, ys = nn.MLP(sizes[0], sizes[1:]), np.ones((32, sizes[0])), np.ones((32, sizes[-1]))
    return without_result_check({OURS: lambda: (machine.forget(), nn.fit(model, xs, ys, epochs=1))})


def make_construction_case():
    return without_result_check(
        {OURS: partial(nn.MLP, 784, [128, 10]), "PyTorch": partial(make_torch_network, 784, 128, 10)}
    )


def make_serialization_case(loading):
    directory = tempfile.TemporaryDirectory()
    model, torch_model = nn.MLP(784, [128, 10]), make_torch_network(784, 128, 10)
    saves = {
        OURS: lambda: nn.save(model, Path(directory.name, "model.json")),
        "PyTorch": lambda: torch.save(torch_model.state_dict(), Path(directory.name, "model.pt")),
    }
    for save in saves.values():
        save()
    loads = {
        OURS: lambda: nn.load(Path(directory.name, "model.json")),
        "PyTorch": lambda: make_torch_network(784, 128, 10).load_state_dict(
            torch.load(Path(directory.name, "model.pt"))
        ),
    }
    return without_result_check(loads if loading else saves)


def make_draw_case():
    model, xs = nn.MLP(64, [32, 10], seed=0), np.random.default_rng(0).normal(size=(32, 64))
    loss = autograd.mean(nn.cross_entropy(model(x), 3) for x in xs)
    loss.backward()
    directory = tempfile.TemporaryDirectory()
    return without_result_check({OURS: lambda: viz.save(viz.draw(loss), Path(directory.name, "loss.svg"))})


def make_draw_chain_case():
    x = y = autograd.Value(1.0)
    for _ in range(100_000):
        y = y + x
    y.backward()
    directory = tempfile.TemporaryDirectory()
    return without_result_check({OURS: lambda: viz.save(viz.draw(y), Path(directory.name, "chain.svg"))})


def make_import_case():
    modules = {OURS: "autograd, nn", "micrograd": "micrograd.nn", "JAX": "jax", "PyTorch": "torch"}
    run_process = partial(subprocess.run, check=True, cwd=Path(autograd.__file__).parents[1])
    return without_result_check(
        {name: partial(run_process, [sys.executable, "-c", f"import {module}"]) for name, module in modules.items()}
    )


CASES = {
    "`predict`, 64-32-10, one row": partial(make_predict_case, 1),
    "`predict`, 64-32-10, 1,000 rows": partial(make_predict_case, 1000),
    "`predict`, 64-32-10, 100,000 rows": partial(make_predict_case, 100_000),
    "A kept `jit(model, detach=True)`, one row": partial(make_predict_case, 1, precompiled=True),
    "`fit` up to its first step, 2-16-16-1": partial(make_fit_setup_case, 2, 16, 16, 1),
    "`fit` up to its first step, 784-128-10": partial(make_fit_setup_case, 784, 128, 10),
    "Building 784-128-10": make_construction_case,
    "`save`, 784-128-10": partial(make_serialization_case, loading=False),
    "`load`, 784-128-10": partial(make_serialization_case, loading=True),
    "`draw` and save as SVG, a batch loss of 64-32-10": make_draw_case,
    "The same, a chain of 100,000 nodes": make_draw_chain_case,
    "Starting Python and importing": make_import_case,
}

"""What it costs for compiled code to follow changes to Python state. JAX does not follow them."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import autograd
import nn
from autograd.compiler.guards import Guards
from benchmarks.harness import OURS, Implementation

SETTINGS = {"scale": 2.0}


def compute_wave(x, functions=autograd):
    return SETTINGS["scale"] * functions.sin(x)


def make_small_call_case():
    jax_function, x = jax.jit(partial(compute_wave, functions=jnp)), jnp.array(0.5)
    return {OURS: partial(autograd.jit(compute_wave), 0.5), "JAX": lambda: jax_function(x).block_until_ready()}


def make_check_case(create_state):
    """The comparison alone, for a function that captures this state."""
    return {OURS: Implementation(Guards([create_state()]).is_current, lambda: None)}


def make_changing_float_case():
    settings, scales = {}, itertools.count(0.1, 0.001)
    compiled = autograd.jit(lambda x: settings["scale"] * autograd.sin(x))

    def change_and_call():
        settings["scale"] = next(scales)
        compiled(0.5)

    return {OURS: change_and_call}


def create_rows():
    return np.random.default_rng(0).normal(size=(100_000, 3))


CASES = {
    "A call of a small function that reads a global dict": make_small_call_case,
    "The same, if a float in the dict changes before each call": make_changing_float_case,
    "The check for a 64-32-10 model": partial(make_check_case, partial(nn.MLP, 64, [32, 10])),
    "The check for a captured array of 100,000 rows of 3": partial(make_check_case, create_rows),
    "The same as nested lists": partial(make_check_case, lambda: create_rows().tolist()),
}

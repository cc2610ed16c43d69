"""jit and vmap, against JAX and CasADi. valuegrad takes and returns lists; JAX keeps arrays on its device."""

import contextlib
import tempfile
from functools import partial

import casadi
import jax
import jax.numpy as jnp
import numpy as np

import autograd
from autograd.compiler import machine
from benchmarks.harness import OURS, Implementation
from benchmarks.problems import LORENZ_POINT, ROSENBROCK_POINT, bumps, lorenz, lorenz_step, pendulum, rosenbrock

# Asynchronous dispatch would double the time of a short call.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def jax_rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def jax_lorenz(parameters, steps=1000):
    start = (jnp.ones((), parameters.dtype),) * 3
    state, _ = jax.lax.scan(lambda state, _: (lorenz_step(state, parameters), None), start, length=steps)
    return sum(coordinate * coordinate for coordinate in state)


def jax_pendulum(p, steps=200):
    def step(state, time):
        angle, velocity = state
        return (
            angle + 0.01 * velocity,
            velocity + 0.01 * (p[2] * jnp.cos(p[3] * time) - jnp.sin(angle) - 0.1 * velocity),
        ), None

    (angle, velocity), _ = jax.lax.scan(step, (p[0], p[1]), 0.01 * jnp.arange(steps, dtype=p.dtype))
    return angle * angle + velocity * velocity


def make_jax_implementation(f, point, dtype=jnp.float64):
    compiled, array, tolerance = jax.jit(f), jnp.array(point, dtype), 1e-8 if dtype == jnp.float64 else 1e-2
    if isinstance(compiled(array), tuple):  # blocking on one result is faster than traversing them all
        return Implementation(
            lambda: compiled(array)[1].block_until_ready(), partial(compiled, array), tolerance=tolerance
        )
    return Implementation(lambda: compiled(array).block_until_ready(), tolerance=tolerance)


def make_casadi_function(f, size, differentiate=lambda y, x: [y, casadi.gradient(y, x)], **options):
    x = casadi.SX.sym("x", size)
    return casadi.Function("f", [x], differentiate(f(casadi.vertsplit(x)), x), options)


def make_buffered_casadi_implementation(function, point):
    """CasADi's fastest calling convention: it reads and writes NumPy arrays in place."""
    buffer, evaluate = function.buffer()
    x, value, gradient = np.array(point), np.zeros(1), np.zeros(len(point))
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(value))
    buffer.set_res(1, memoryview(gradient))
    return Implementation(evaluate, lambda keep_alive=(function, buffer, x): (evaluate(), value, gradient))


def make_gradient_case(f, jax_f, point, casadi_f=None):
    function = make_casadi_function(casadi_f or f, len(point))
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        options = {
            "jit": True,
            "compiler": "shell",
            "jit_cleanup": False,
            "jit_options": {"flags": ["-O1"], "cleanup": False},
        }
        gcc_function = make_casadi_function(casadi_f or f, len(point), **options)
    return {
        OURS: partial(autograd.jit(autograd.value_and_grad(f)), point),
        "JAX": make_jax_implementation(jax.value_and_grad(jax_f), point),
        "CasADi": partial(function, casadi.DM(point)),
        "JAX float32": make_jax_implementation(jax.value_and_grad(jax_f), point, jnp.float32),
        "CasADi through buffers": make_buffered_casadi_implementation(function, point),
        "CasADi by gcc, through buffers": make_buffered_casadi_implementation(gcc_function, point),
    }


def make_first_call_case(steps):
    f, jax_f, point = partial(lorenz, steps=steps), partial(jax_lorenz, steps=steps), jnp.array(LORENZ_POINT)

    def compile_and_call():
        machine.forget()
        return autograd.jit(autograd.value_and_grad(f))(LORENZ_POINT)

    return {
        OURS: Implementation(compile_and_call, rounds=3),
        "CasADi": Implementation(lambda: make_casadi_function(f, 3)(LORENZ_POINT), rounds=3),
        "JAX": Implementation(lambda: jax.block_until_ready(jax.jit(jax.value_and_grad(jax_f))(point)), rounds=3),
    }


def make_hessian_case():
    point = ROSENBROCK_POINT[:20]
    function = make_casadi_function(rosenbrock, 20, lambda y, x: [casadi.hessian(y, x)[0]])
    return {
        OURS: partial(autograd.jit(autograd.hessian(rosenbrock)), point),
        "JAX": make_jax_implementation(jax.hessian(jax_rosenbrock), point),
        "CasADi": partial(function, casadi.DM(point)),
    }


def make_jacobian_case():
    times, point = np.linspace(0, 1, 100), [1.0, 2.0, 3.0, 0.5]

    def curve(p, t, functions):
        return p[0] * functions.exp(-p[1] * t) * functions.sin(p[2] * t + p[3])

    function = make_casadi_function(
        lambda p: curve(p, casadi.DM(times), casadi), 4, lambda y, x: [casadi.jacobian(y, x)]
    )
    return {
        OURS: partial(
            autograd.jit(autograd.jacobian(lambda p: [curve(p, t, autograd) for t in times.tolist()])), point
        ),
        "JAX": make_jax_implementation(jax.jacfwd(lambda p: curve(p, times, jnp)), point),
        "CasADi": partial(function, casadi.DM(point)),
    }


def make_vmap_case(scalar_rows):
    """Gradients for 100,000 rows, from lists to lists."""
    rows = np.random.default_rng(0).normal(size=100_000 if scalar_rows else (100_000, 3)).tolist()

    def f(row, functions):
        return bumps([row] * 3 if scalar_rows else row, functions)

    jax_function = jax.jit(jax.vmap(jax.grad(partial(f, functions=jnp))))
    return {
        OURS: partial(autograd.vmap(autograd.grad(partial(f, functions=autograd))), rows),
        "JAX on lists": lambda: np.asarray(jax_function(np.array(rows))).tolist(),
    }


def make_vmap_mean_case():
    rows, point = np.random.default_rng(0).normal(size=(100_000, 3)), [0.5, 1.5, -0.3]

    def f(p, row, functions):
        return bumps([p[i] * row[i] for i in range(3)], functions)

    valuegrad_function = autograd.vmap(
        autograd.value_and_grad(partial(f, functions=autograd)), (None, 0), reduce="mean"
    )
    p, columns = jnp.array(point), jnp.array(rows.T)
    jax_function = jax.jit(jax.value_and_grad(lambda p, columns: f(p, columns, jnp).mean()))
    return {
        OURS: partial(valuegrad_function, point, rows),
        "JAX": lambda: jax.block_until_ready(jax_function(p, columns)),
    }


CASES = {
    "`jit(value_and_grad)`, Rosenbrock": partial(make_gradient_case, rosenbrock, jax_rosenbrock, ROSENBROCK_POINT),
    "`jit(value_and_grad)`, Lorenz": partial(make_gradient_case, lorenz, jax_lorenz, LORENZ_POINT),
    "`jit(value_and_grad)`, 200 steps of a pendulum": partial(
        make_gradient_case,
        partial(pendulum, functions=autograd),
        jax_pendulum,
        [1.0, 0.0, 0.5, 2.0],
        partial(pendulum, functions=casadi),
    ),
    "`jit(hessian)`, 20-dimensional Rosenbrock": make_hessian_case,
    "`jit(jacobian)`, 100 residuals of 4 parameters": make_jacobian_case,
    "First call, Lorenz, 1,000 steps": partial(make_first_call_case, 1000),
    "First call, Lorenz, 10,000 steps": partial(make_first_call_case, 10_000),
    "`vmap(grad)`, 100,000 numbers": partial(make_vmap_case, scalar_rows=True),
    "`vmap(grad)`, 100,000 rows of 3": partial(make_vmap_case, scalar_rows=False),
    "`vmap(value_and_grad)`, mean over an array of 100,000 rows": make_vmap_mean_case,
}

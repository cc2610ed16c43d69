"""Scalar functions that every operator-overloading engine can run as they stand."""

import numpy as np

ROSENBROCK_POINT = np.random.default_rng(0).uniform(-1, 1, 100).tolist()
LORENZ_POINT = [10.0, 28.0, 8 / 3]


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def lorenz_step(state, parameters, dt=0.001):
    x, y, z = state
    sigma, rho, beta = parameters[0], parameters[1], parameters[2]
    return x + dt * (sigma * (y - x)), y + dt * (x * (rho - z) - y), z + dt * (x * y - beta * z)


def lorenz(parameters, steps=1000):
    state = 1.0, 1.0, 1.0
    for _ in range(steps):
        state = lorenz_step(state, parameters)
    return sum(coordinate * coordinate for coordinate in state)


def pendulum(parameters, functions, steps=200):
    """A damped, driven pendulum, whose cost lies in sin and cos."""
    angle, velocity = parameters[0], parameters[1]
    for step in range(steps):
        torque = parameters[2] * functions.cos(parameters[3] * (0.01 * step))
        acceleration = torque - functions.sin(angle) - 0.1 * velocity
        angle, velocity = angle + 0.01 * velocity, velocity + 0.01 * acceleration
    return angle * angle + velocity * velocity


def bumps(row, functions):
    """A small function of three numbers, to map over many rows."""
    return functions.log(1 + row[0] * row[0]) * functions.tanh(row[1]) + functions.exp(-row[2] * row[0])


def damped_wave_error(parameters, functions, point_count=500):
    """The squared error of a curve fit, with exp, sin and division."""
    amplitude, decay_time, frequency, offset = parameters
    times = [0.01 * index for index in range(point_count)]
    errors = [amplitude * functions.exp(-t / decay_time) * functions.sin(frequency * t) + offset - t for t in times]
    return sum(error * error for error in errors) / point_count


def mixture_log_likelihood(parameters, functions, point_count=300):
    """Two Gaussian components, with exp, log, division and powers."""
    components = (parameters[0], parameters[1]), (parameters[2], parameters[3])
    return sum(
        functions.log(
            sum(functions.exp(-0.5 * ((0.01 * index - mean) / scale) ** 2) / scale for mean, scale in components)
        )
        for index in range(point_count)
    )

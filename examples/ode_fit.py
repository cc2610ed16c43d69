"""Recover the four rates of a predator-prey model from noisy counts, by differentiating through the ODE solver.

The solver is ordinary Python. `jacobian` gives the exact derivative of every residual with respect to every rate, and
Levenberg-Marquardt steps minimize the squared error.
"""

import random

from autograd import dot, exp, jacobian, jit, log

RATE_NAMES = ["prey births", "predation", "predator deaths", "predator births"]
TRUE_RATES = [1.1, 0.4, 0.9, 0.15]
INITIAL_STATE, STEP_SIZE, STEP_COUNT, NOISE_STD = [8.0, 2.0], 0.2, 40, 0.03


def compute_derivatives(state, rates):
    prey, predators = state
    return [prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])]


def step_runge_kutta(state, rates):
    def advance_state(derivatives, dt):
        return [x + dt * dx for x, dx in zip(state, derivatives)]

    k1 = compute_derivatives(state, rates)
    k2 = compute_derivatives(advance_state(k1, STEP_SIZE / 2), rates)
    k3 = compute_derivatives(advance_state(k2, STEP_SIZE / 2), rates)
    k4 = compute_derivatives(advance_state(k3, STEP_SIZE), rates)
    return advance_state([dot(ks, [1, 2, 2, 1]) for ks in zip(k1, k2, k3, k4)], STEP_SIZE / 6)


def simulate_log_counts(rates):
    state, counts = INITIAL_STATE, []
    for _ in range(STEP_COUNT):
        state = step_runge_kutta(state, rates)
        counts += map(log, state)
    return counts


def solve_linear_system(matrix, vector):
    """Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting."""
    rows = [[*row, b] for row, b in zip(matrix, vector)]
    for i in range(len(rows)):
        pivot = [a / rows[i][i] for a in rows[i]]
        rows = [pivot if k == i else [a - row[i] * p for a, p in zip(row, pivot)] for k, row in enumerate(rows)]
    return [row[-1] for row in rows]


random.seed(0)
observed = [count + random.gauss(0, NOISE_STD) for count in simulate_log_counts(TRUE_RATES)]


def compute_residuals(log_rates):
    """Fitting the logarithms keeps the rates positive."""
    predicted = simulate_log_counts([exp(r) for r in log_rates])
    return [count - observation for count, observation in zip(predicted, observed)]


compute_jacobian = jit(jacobian(compute_residuals))
estimate, damping = [log(rate) for rate in (0.8, 0.3, 0.8, 0.1)], 1.0
residuals = compute_residuals(estimate)
for iteration in range(12):
    if iteration % 2 == 0:
        print(f"iteration {iteration:2}: squared error {dot(residuals, residuals):.5f}")
    columns = list(zip(*compute_jacobian(estimate)))
    normal_matrix = [[dot(a, b) + damping * (i == j) for j, b in enumerate(columns)] for i, a in enumerate(columns)]
    steps = solve_linear_system(normal_matrix, [dot(column, residuals) for column in columns])
    trial = [x - step for x, step in zip(estimate, steps)]
    trial_residuals = compute_residuals(trial)
    if dot(trial_residuals, trial_residuals) < dot(residuals, residuals):
        estimate, residuals, damping = trial, trial_residuals, damping / 5
    else:
        damping *= 10

print(f"\n{'rate':<16}{'true':>8}{'fitted':>8}")
for name, true, fitted in zip(RATE_NAMES, TRUE_RATES, estimate):
    print(f"{name:<16}{true:>8.3f}{exp(fitted):>8.3f}")

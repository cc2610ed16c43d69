"""A network learns the motion of a damped spring from its equation alone, with no measurements.

    u'' + 2 DAMPING u' + FREQUENCY**2 u = 0,    u(0) = 1,    u'(0) = 0

The loss contains the network's first and second time derivatives, so its gradient contains third derivatives.
`fit` compiles all of them.
"""

import math

import nn
from autograd import grad

DAMPING, FREQUENCY, END_TIME = 0.4, 3.0, 3.0


def compute_exact_position(t):
    omega = math.sqrt(FREQUENCY**2 - DAMPING**2)  # the damped angular frequency
    return math.exp(-DAMPING * t) * (math.cos(omega * t) + DAMPING / omega * math.sin(omega * t))


def main():
    u = nn.MLP(1, [16, 1], activation="sin", seed=0)
    velocity = grad(u)
    acceleration = grad(velocity)

    def compute_residual_loss(t):
        return ((acceleration(t) + 2 * DAMPING * velocity(t)) / FREQUENCY**2 + u(t)) ** 2

    def compute_initial_condition_loss():
        return (u(0.0) - 1) ** 2 + velocity(0.0) ** 2

    times = [END_TIME * i / 63 for i in range(64)]
    optimizer = nn.Adam(u.parameters(), lr=0.02)

    def decay_learning_rate(epoch, history):
        optimizer.lr *= 0.9993

    history = nn.fit(
        compute_residual_loss,
        times,
        penalty=compute_initial_condition_loss,
        optimizer=optimizer,
        epochs=5000,
        seed=0,
        on_epoch=decay_learning_rate,
    )

    predictions = nn.predict(u, times)
    print(f"The loss fell from {history.loss[0]:.2g} to {history.loss[-1]:.2g}\n\n    t   network     exact")
    for t, position in list(zip(times, predictions))[::7]:
        print(f"{t:5.2f}{position:10.4f}{compute_exact_position(t):10.4f}")
    max_error = max(abs(position - compute_exact_position(t)) for t, position in zip(times, predictions))
    print(f"\nLargest error: {max_error:.4f}")


if __name__ == "__main__":
    main()

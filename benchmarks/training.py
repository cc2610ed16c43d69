"""One step of `fit`, against JAX (whole epochs under lax.scan, data on the device) and PyTorch.

All implementations start from the same weights, and must agree on them after a few epochs. So this also checks the
optimizers against torch.optim.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import nn
from autograd.compiler import machine
from benchmarks.harness import OURS, Implementation, measure_seconds

CHECKED_EPOCHS = 2
OPTIMIZERS = {
    "SGD": {"lr": 0.01},
    "SGD with momentum": {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.01},
    "Adam": {"lr": 0.001},
    "AdamW": {"lr": 0.001, "weight_decay": 0.01},
}


class BuiltinSumNetwork(nn.Module):
    """The same network, written the way micrograd writes it."""

    def __init__(self, network):
        self.network = network

    def __call__(self, x):
        for layer in self.network.layers:
            x = [n.activation(sum((w * xi for w, xi in zip(n.w, x)), n.b)) for n in layer.neurons]
        return x


@dataclass
class Task:
    sizes: tuple
    batch_size: int
    activation: str = "relu"
    optimizer: str = "SGD"
    is_classification: bool = False
    shuffle: bool = False
    uses_builtin_sum: bool = False
    batch_count: int = 50

    @cached_property
    def data(self):
        rng, row_count = np.random.default_rng(0), self.batch_size * self.batch_count
        xs = rng.normal(size=(row_count, self.sizes[0]))
        ys = np.tanh(xs @ rng.normal(size=(self.sizes[0], self.sizes[-1])) / np.sqrt(self.sizes[0]))
        return xs, ys.argmax(1) if self.is_classification else ys

    def make_network(self):
        return nn.MLP(self.sizes[0], self.sizes[1:], self.activation, seed=0)

    @cached_property
    def initial_weights(self):
        return [np.array(values) for values in self.make_network().state_dict().values()]

    def make_optimizer(self, library, parameters):
        return getattr(library, self.optimizer.split()[0])(parameters, **OPTIMIZERS[self.optimizer])

    def estimate_epoch_count(self, seconds):
        """Return the epoch count that takes about `seconds`, so that all tasks have a similar duration."""
        weight_count = sum(part.size for part in self.initial_weights)
        return max(2, int(seconds / (self.batch_count * (2e-7 + 1e-10 * weight_count * self.batch_size))))

    def make_valuegrad_implementation(self):
        def train(epochs, shuffle=self.shuffle):
            network = self.make_network()
            options = {
                "loss": nn.cross_entropy if self.is_classification else nn.mse,
                "batch_size": self.batch_size,
                "shuffle": shuffle,
            }
            optimizer = self.make_optimizer(nn, network.parameters())
            model = BuiltinSumNetwork(network) if self.uses_builtin_sum else network
            return network, measure_seconds(
                lambda: nn.fit(model, *self.data, optimizer=optimizer, epochs=epochs, **options)
            )

        def measure_step_time():
            """Subtract the time of a one-epoch fit, which is dominated by tracing and compilation."""
            epochs = self.estimate_epoch_count(max(0.5, 5 * setup_seconds))
            return (train(epochs + 1)[1] - setup_seconds) / (epochs * self.batch_count)

        setup_seconds = min(train(1)[1] for _ in range(4))
        weights = tuple(train(CHECKED_EPOCHS, shuffle=False)[0].state_dict().values())
        return Implementation(measure_step_time, lambda: weights, is_self_timed=True, rounds=3)

    def make_jax_implementation(self, dtype):
        activation = getattr(jax.nn, self.activation)
        settings = OPTIMIZERS[self.optimizer]
        lr, decay = settings["lr"], settings.get("weight_decay", 0)

        def loss(weights, x, y):
            for i in range(0, len(weights), 2):
                x = (activation(x) if i else x) @ weights[i] + weights[i + 1]
            if self.is_classification:
                return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1).mean()
            return ((x - y) ** 2).mean()

        def update(count, weight, gradient, *state):
            if self.optimizer == "SGD":
                return (weight - lr * gradient,)
            if "momentum" in settings:
                velocity = settings["momentum"] * state[0] + gradient + decay * weight
                return weight - lr * velocity, velocity
            first_moment, second_moment = 0.9 * state[0] + 0.1 * gradient, 0.999 * state[1] + 0.001 * gradient**2
            direction = first_moment / (1 - 0.9**count) / (jnp.sqrt(second_moment / (1 - 0.999**count)) + 1e-8)
            return weight * (1 - lr * decay) - lr * direction, first_moment, second_moment

        def step(carry, batch):
            count, weights, *state = carry
            value, gradients = jax.value_and_grad(loss)(weights, *batch)
            return (count + 1, *zip(*map(partial(update, count), weights, gradients, *state))), value

        @partial(jax.jit, static_argnums=(3, 4))
        def train(weights, xs, ys, epochs, shuffle):
            def epoch(carry, key):
                order = jax.random.permutation(key, len(xs)) if shuffle else slice(None)
                batches = tuple(a[order].reshape(self.batch_count, self.batch_size, *a.shape[1:]) for a in (xs, ys))
                carry, losses = jax.lax.scan(step, carry, batches)
                return carry, losses.mean()

            state_count = 0 if self.optimizer == "SGD" else 1 if "momentum" in settings else 2
            carry = jnp.ones((), dtype), weights, *[tuple(map(jnp.zeros_like, weights))] * state_count
            return jax.lax.scan(epoch, carry, jax.random.split(jax.random.key(0), epochs))

        xs, ys = self.data
        arrays = (
            tuple(jnp.array(part.T, dtype) for part in self.initial_weights),
            jnp.array(xs, dtype),
            jnp.array(ys, None if self.is_classification else dtype),
        )
        epochs = self.estimate_epoch_count(0.1)
        return Implementation(
            lambda: (
                measure_seconds(lambda: jax.block_until_ready(train(*arrays, epochs, self.shuffle)))
                / (epochs * self.batch_count)
            ),
            lambda: tuple(part.T for part in train(*arrays, CHECKED_EPOCHS, False)[0][1]),
            is_self_timed=True,
            tolerance=1e-8 if dtype == jnp.float64 else 1e-2,
        )

    def make_torch_implementation(self):
        activation = getattr(torch, self.activation)
        loss = torch.nn.functional.cross_entropy if self.is_classification else torch.nn.functional.mse_loss
        xs, ys = map(torch.tensor, self.data)

        def train(shuffle):
            weights = [torch.tensor(part, requires_grad=True) for part in self.initial_weights]
            optimizer = self.make_optimizer(torch.optim, weights)
            for _ in range(CHECKED_EPOCHS):
                order = torch.randperm(len(xs)) if shuffle else slice(None)
                for x, y in zip(xs[order].split(self.batch_size), ys[order].split(self.batch_size)):
                    for i in range(0, len(weights), 2):
                        x = torch.nn.functional.linear(activation(x) if i else x, weights[i], weights[i + 1])
                    optimizer.zero_grad()
                    loss(x, y).backward()
                    optimizer.step()
            return tuple(part.detach().numpy() for part in weights)

        steps = CHECKED_EPOCHS * self.batch_count
        return Implementation(
            lambda: measure_seconds(lambda: train(self.shuffle)) / steps, lambda: train(False), is_self_timed=True
        )

    def __call__(self):
        return {
            OURS: self.make_valuegrad_implementation(),
            "JAX": self.make_jax_implementation(jnp.float64),
            "PyTorch": self.make_torch_implementation(),
            "JAX float32": self.make_jax_implementation(jnp.float32),
        }


def make_digits_case():
    """The two start from different weights, so only their accuracies are compared."""
    xs, ys = load_digits(return_X_y=True)
    xs = xs / 16

    def fit_valuegrad():
        machine.forget()
        model = nn.MLP(64, [32, 10], seed=0)
        nn.fit(model, xs, ys, loss=nn.cross_entropy, seed=0)
        return model

    def fit_sklearn(batch_size):
        with warnings.catch_warnings(action="ignore"):  # it warns that it used all of its epochs
            options = {"alpha": 0, "max_iter": 100, "n_iter_no_change": 100, "random_state": 0}
            return MLPClassifier([32], batch_size=batch_size, **options).fit(xs, ys)

    def make_sklearn_implementation(batch_size):
        return Implementation(
            partial(fit_sklearn, batch_size), lambda: fit_sklearn(batch_size).score(xs, ys), tolerance=0.03, rounds=3
        )

    return {
        OURS: Implementation(fit_valuegrad, lambda: np.mean(nn.classify(fit_valuegrad(), xs) == ys)),
        "`MLPClassifier`": make_sklearn_implementation(32),
        "`MLPClassifier` with its own batches of 200": make_sklearn_implementation("auto"),
    }


CASES = {
    "3-3-3 sigmoid, batch 1": Task((3, 3, 3), 1, "sigmoid"),
    "2-16-16-1 ReLU, batch 100": Task((2, 16, 16, 1), 100),
    "64-32-10 ReLU, batch 32": Task((64, 32, 10), 32),
    "784-128-10 ReLU, batch 32": Task((784, 128, 10), 32),
    "64-32-10 ReLU written with `sum(w * x ...)`, batch 32": Task((64, 32, 10), 32, uses_builtin_sum=True),
    "64-32-10 ReLU, Adam, cross-entropy, shuffled, batch 32": Task((64, 32, 10), 32, "relu", "Adam", True, True),
    "13-37-21-3 tanh, momentum, batch 50": Task((13, 37, 21, 3), 50, "tanh", "SGD with momentum"),
    "30-50-7 sigmoid, AdamW, cross-entropy, batch 7": Task((30, 50, 7), 7, "sigmoid", "AdamW", True),
    "100-100-100-1 ReLU, batch 1": Task((100, 100, 100, 1), 1),
    "200-300-200-10 tanh, Adam, batch 256": Task((200, 300, 200, 10), 256, "tanh", "Adam", batch_count=8),
    "A whole `fit` on digits, 64-32-10, 100 epochs, compiling included": make_digits_case,
}

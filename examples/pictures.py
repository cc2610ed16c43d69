"""Writes one figure of each type to the directory `pictures`. It needs the extras "render" and "plot"."""

import math
import random
from pathlib import Path

import nn
import viz
from autograd import Value, log, mean, relu, sin

output_directory = Path("pictures")
output_directory.mkdir(exist_ok=True)

# x and y are each used twice, so each gradient is the sum of two contributions.
x, y = Value(2.0, label="x"), Value(5.0, label="y")
z = log(x) + x * y - sin(y)
z.label = "z"
z.backward()
viz.save(viz.draw(z), output_directory / "backprop.svg")
viz.explore(z, output_directory / "backprop.html")
print(viz.explain(z, y))

# An inactive relu blocks the gradient, and a nan propagates to every dependent value.
nan_output = relu(Value(-1.0, "a") * 3) + log(Value(1.0, "b") - 2)
nan_output.backward()
viz.save(viz.draw(nan_output), output_directory / "broken.svg")

# A small network has a box for each neuron.
small_model = nn.MLP(2, [3, 2], activation="tanh", seed=0)
loss = nn.cross_entropy(small_model([0.5, -1.0]), 1)
loss.label = "loss"
loss.backward()
viz.save(viz.draw(loss, level="neuron"), output_directory / "neurons.svg")

# Three spiral arms, one for each class.
rng = random.Random(0)
xs, ys = [], []
for i in range(300):
    radius, arm = 0.1 + i / 300, i % 3
    angle = 2 * math.pi * arm / 3 + 4 * radius + rng.gauss(0, 0.25)
    xs.append([radius * math.cos(angle), radius * math.sin(angle)])
    ys.append(arm)

# A batch is drawn as one bar per layer. Each sigmoid scales the gradient down in the backward pass.
deep_model = nn.MLP(2, [8, 8, 8, 8, 8, 3], activation="sigmoid", seed=0)
loss = mean(nn.cross_entropy(deep_model(point), arm) for point, arm in zip(xs[:32], ys))
loss.label = "loss"
loss.backward()
viz.save(viz.draw(loss), output_directory / "layers.svg")

model = nn.MLP(2, [8, 8, 3], activation="tanh", seed=0)
history = nn.fit(model, xs, ys, loss=nn.cross_entropy, optimizer=nn.Adam(model.parameters(), lr=0.01), seed=0)
viz.save(viz.draw_network(model), output_directory / "network.svg")
viz.plot_history(history).figure.savefig(output_directory / "history.png")
viz.plot_decision_boundary(model, xs, ys).figure.savefig(output_directory / "boundary.png")

print(f"\nIn {output_directory.resolve()}:", *sorted(path.name for path in output_directory.iterdir()))

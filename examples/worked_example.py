"""A 3-3-3 sigmoid network, printed step by step through one update and then trained in machine code.

The network, its initial weights and its one sample are those of the article at https://habr.com/ru/post/722422/.
The graph of the first pass is written to worked_example.svg in the current directory.
"""

from collections.abc import Iterable

import nn
import viz
from autograd import Value

X = [0.03, 0.72, 0.49]
Y = [0.93, 0.74, 0.17]
INITIAL_STATE = {  # a row holds one neuron's weights
    "layers.0.weight": [[0.88, 0.39, 0.9], [0.37, 0.14, 0.41], [0.96, 0.5, 0.6]],
    "layers.0.bias": [0.23, 0.89, 0.08],
    "layers.1.weight": [[0.29, 0.57, 0.36], [0.73, 0.53, 0.68], [0.01, 0.02, 0.58]],
    "layers.1.bias": [0.78, 0.83, 0.8],
}
EPOCHS = 10_000


def print_row(name: str, values: Iterable[Value]) -> None:
    print(f"  {name:<12}" + "".join(f"{value:14.9f}" for value in values))


def print_weights(model: nn.MLP) -> None:
    for name, layer in zip(("hidden", "output"), model.layers):
        for index, neuron in enumerate(layer.neurons):
            print_row(f"{name} W[{index}]", neuron.w)
        print_row(f"{name} b", [neuron.b for neuron in layer.neurons])


def main() -> None:
    model = nn.MLP(3, [3, 3], activation="sigmoid", output="sigmoid")
    model.load_state_dict(INITIAL_STATE)
    optimizer = nn.SGD(model.parameters(), lr=0.01)

    print("Forward pass")
    hidden = model.layers[0](X)
    output = model.layers[1](hidden)
    cost = nn.mse(output, Y)
    cost.label = "cost"
    print_row("hidden", hidden)
    print_row("output", output)
    print_row("cost", [cost])

    cost.backward()
    viz.save(viz.draw(cost), "worked_example.svg")
    optimizer.step()
    print("\nAfter the first update")
    print_weights(model)

    nn.fit(model, [X], [Y], optimizer=optimizer, epochs=EPOCHS - 1)
    print(f"\nAfter {optimizer.steps:,} epochs")
    print_weights(model)
    print_row("output", model(X))
    print(f"  {'target':<12}" + "".join(f"{y:14.9f}" for y in Y))
    print("\nThe graph of the first pass is in worked_example.svg")


if __name__ == "__main__":
    main()

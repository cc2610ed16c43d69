"""One neuron learns AND and OR. XOR needs a hidden layer.

A neuron outputs 1 where s(a, b) = w1 a + w2 b + bias is positive. For any weights,

    s(0, 0) + s(1, 1) = s(0, 1) + s(1, 0)

XOR requires the right side to be positive and the left side not, so no weights satisfy it. A hidden layer maps the four
inputs to points that are linearly separable.
"""

import nn
from autograd import sigmoid

INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}


def train_gate(gate, layer_sizes):
    model = nn.MLP(2, layer_sizes, activation="tanh", seed=0)
    optimizer = nn.Adam(model.parameters(), lr=0.05)
    nn.fit(model, INPUTS, GATES[gate], loss=nn.binary_cross_entropy, optimizer=optimizer, epochs=1000, seed=0)
    probabilities = "".join(f"{sigmoid(logit):8.3f}" for logit in nn.predict(model, INPUTS))
    status = "learnt" if nn.classify(model, INPUTS) == GATES[gate] else "not learnt"
    print(f"{gate:<4}{'one neuron' if layer_sizes == [1] else 'hidden layer':<13}{probabilities}  {status}")
    return model


def main():
    print(__doc__)
    print("P(output = 1) at " + "".join(f"{row!s:>8}" for row in INPUTS))
    for gate in GATES:
        train_gate(gate, [1])
    hidden = train_gate("XOR", [3, 1]).layers[0]

    print("\nHidden activations for each input")
    for row, activations, target in zip(INPUTS, nn.predict(hidden, INPUTS), GATES["XOR"]):
        print(f"  {row} -> " + "".join(f"{a:6.2f}" for a in activations) + f"   XOR is {target}")


if __name__ == "__main__":
    main()

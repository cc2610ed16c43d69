"""The smallest classifiers: one neuron learns a line, and a point is classified by the side it lies on.

The points and settings are those of Kania Kan's book on neural networks.
"""

import nn
from autograd import Value

XS = [1, 2, 3, 3.5, 4, 6, 7.5, 8.5, 9]
X, Y = 4, 15  # the point to classify


def train_model(model, ys, loss):
    """One update per point, in order."""
    optimizer = nn.SGD(model.parameters(), lr=0.001)
    nn.fit(model, XS, ys, loss=loss, optimizer=optimizer, epochs=3000, batch_size=1, shuffle=False)


def classify_point(line):
    print(f"  ({X}, {Y}) lies {'above' if line(X) < Y else 'below'} the line, which is at {line(X):.3f} there")


class LineThroughOrigin(nn.Module):
    def __init__(self):
        self.slope = Value(0.4, label="A")

    def __call__(self, x):
        return self.slope * x


def compute_slope_loss(y, point):
    """Dividing by x makes each step A += rate * error / x: the slope moves towards that of the point."""
    x, target = point
    return 0.5 * ((target - y) / x) ** 2


def main():
    line = LineThroughOrigin()
    train_model(line, list(zip(XS, [2.4, 4.5, 5.5, 6.4, 8.5, 11.7, 16.1, 16.5, 18.3])), compute_slope_loss)
    print(f"y = A x, with A = {line.slope:.11f}")
    classify_point(line)

    # A bias gives the line an intercept.
    neuron = nn.Neuron(1, "identity")
    neuron.load_state_dict({"w": [0.4], "b": 0.3652477754014445})
    train_model(neuron, [4.3, 7, 8.0, 10.1, 11.3, 14.2, 18.5, 19.3, 21.4], lambda y, target: 0.5 * (target - y) ** 2)
    print(f"y = w x + b, with w = {neuron.w[0]:.11f} and b = {neuron.b:.11f}")
    classify_point(neuron)


if __name__ == "__main__":
    main()

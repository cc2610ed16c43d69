"""Trains a classifier on two interleaving half circles, with early stopping, and saves the model."""

import math
import random

import nn


def make_moons(sample_count, generator):
    xs, ys = [], [index % 2 for index in range(sample_count)]
    for label in ys:
        angle = generator.uniform(0, math.pi)
        center = (1 - math.cos(angle), 0.5 - math.sin(angle)) if label else (math.cos(angle), math.sin(angle))
        xs.append([generator.gauss(coordinate, 0.15) for coordinate in center])
    return xs, ys


def print_decision_regions(model, xs, ys, width=72, height=22):
    """Print the points as o and x, with dots where `model` predicts x."""
    grid = [[-1.5 + 4 * i / width, 1.5 - 2.5 * j / height] for j in range(height) for i in range(width)]
    cells = [" ."[label] for label in nn.classify(model, grid)]
    for point, label in zip(xs, ys):
        cells[min(range(len(grid)), key=lambda cell: math.dist(grid[cell], point))] = "ox"[label]
    for start in range(0, len(cells), width):
        print("".join(cells[start : start + width]))


def main():
    generator = random.Random(0)
    (xs, ys), validation, (test_xs, test_ys) = (make_moons(count, generator) for count in (200, 200, 1000))

    model = nn.MLP(2, [16, 16, 1], activation="tanh", seed=0)
    history = nn.fit(
        model,
        xs,
        ys,
        loss=nn.binary_cross_entropy,
        optimizer=nn.Adam(model.parameters(), lr=0.01),
        epochs=1000,
        seed=0,
        validation=validation,
        patience=30,
    )
    print_decision_regions(model, xs, ys)
    best_loss = min(history.validation_loss)
    print(f"Ran {len(history.loss)} epochs, and kept the weights of epoch {history.validation_loss.index(best_loss)}")

    nn.save(model, "two_moons.json")
    predictions = nn.classify(nn.load("two_moons.json"), test_xs)
    correct_count = sum(prediction == label for prediction, label in zip(predictions, test_ys))
    print(f"The model in two_moons.json is right on {correct_count / len(test_ys):.1%} of {len(test_ys):,} new points")


if __name__ == "__main__":
    main()

"""Read-only analyses of a computation graph: per-edge gradients, neuron matching and node grouping."""

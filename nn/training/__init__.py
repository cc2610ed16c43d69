"""Training and inference over many rows: `fit`, `predict` and `classify`."""

"""Function transformations: differentiation, compilation and vectorization."""

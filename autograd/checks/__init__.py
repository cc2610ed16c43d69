"""Gradient checks against finite differences, and diagnosis of nonfinite values."""

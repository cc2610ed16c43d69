"""The chain rule as a written derivation and as an interactive HTML page."""

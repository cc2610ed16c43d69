"""Drawings of computation graphs and networks, chain-rule derivations, and training plots."""

from viz.chain_rule.derivation import explain
from viz.chain_rule.explorer import explore
from viz.dot.graph import draw
from viz.dot.network import draw_network
from viz.dot.render import save
from viz.plots import plot_decision_boundary, plot_history

__all__ = ["draw", "draw_network", "explain", "explore", "plot_decision_boundary", "plot_history", "save"]

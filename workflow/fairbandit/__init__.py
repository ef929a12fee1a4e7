"""Counterfactually fair causal bandits."""

__version__ = "0.1.0"

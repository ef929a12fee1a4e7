"""Causal models: discovery, estimation, inference, the separator, counterfactual bounds."""

"""Counterfactual branches: several futures of one state. See docs/counterfactual.md."""

"""Evaluation of a model on held-out rows: cross-validation and performance metrics."""

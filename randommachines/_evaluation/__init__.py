"""Estimates of a model's error on new rows: out-of-bag scores, intervals and metrics."""

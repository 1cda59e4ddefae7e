"""Inspection of a fitted model: evaluation, explanations, summaries and plots."""

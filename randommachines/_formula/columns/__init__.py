"""Conversion of input tables to the values that a formula evaluates."""

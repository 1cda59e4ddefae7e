"""Tokenizing and parsing formulas."""

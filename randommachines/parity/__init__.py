"""Comparison of a call with R. Requires R, its randomMachines package and the `parity` extra."""

from randommachines.parity.comparison import Comparison, compare_with_r

__all__ = ["Comparison", "compare_with_r"]

"""The functions that a formula may call. Importing a module registers its functions."""

from randommachines._formula.functions import bases, dates, factors, maths, stats, texts, vectors
from randommachines._formula.functions.registry import FUNCTIONS, Call

__all__ = ["FUNCTIONS", "Call", "bases", "dates", "factors", "maths", "stats", "texts", "vectors"]

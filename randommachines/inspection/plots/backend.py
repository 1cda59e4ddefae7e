"""The matplotlib names that plots use. Import this module lazily: matplotlib is an extra."""

from matplotlib import colormaps, dates, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure

__all__ = [
    "Axes",
    "Figure",
    "LinearSegmentedColormap",
    "ListedColormap",
    "Normalize",
    "colormaps",
    "dates",
    "pyplot",
]

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from randommachines._tuning.coordinate_search import CoordinateSearch

GRID = {"a": (range(9), 4), "b": (range(9), 4)}


@given(st.integers(0, 8), st.integers(0, 8))
def test_line_searches_reach_a_separable_minimum_without_repeats(a, b):
    def evaluate(values, best):
        return SimpleNamespace(loss=(values["a"] - a) ** 2 + (values["b"] - b) ** 2)

    search = CoordinateSearch(GRID, evaluate, min_gain=0)
    for direction in ({"a": 1}, {"b": 1}, {"a": 1}):
        search.search_line(direction)
    assert search.position == {"a": a, "b": b}
    assert len({tuple(each.values()) for each in search.visited}) == len(search.visited)


def test_step_below_min_gain_is_rejected():
    def evaluate(values, best):
        return SimpleNamespace(loss=100 - values["a"])

    for min_gain, expected in ((0.02, 4), (0.005, 8)):
        search = CoordinateSearch(GRID, evaluate, min_gain)
        search.search_line({"a": 1})
        assert search.position["a"] == expected


def test_failed_start_falls_back():
    def evaluate(values, best):
        return SimpleNamespace(loss=-values["a"]) if values["a"] <= 2 else None

    search = CoordinateSearch(GRID, evaluate, min_gain=0, fallback={"a": -1})
    search.search_line({"a": 1})
    assert search.position == {"a": 2, "b": 4}

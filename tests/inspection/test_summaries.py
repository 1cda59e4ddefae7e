import numpy as np
import pytest
from numpy.testing import assert_allclose

import randommachines as rm
from tests.helpers import SIX_KERNELS, fit_model, make_mixed_table


def test_summary_totals_are_consistent_and_html_is_escaped():
    table = make_mixed_table(task="two").rename(columns={"y": "<script>"})
    result = rm.summary(fit_model(table, "`<script>` ~ ."))
    assert result.kernels[["lambda", "members", "weight"]].sum().tolist() == pytest.approx(
        [1, 5, 1]
    )
    assert "`<script>` ~ ." in str(result)
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result._repr_html_()


@pytest.mark.parametrize("task", ["regression", "two", "three"])
def test_longest_summary_fits_30_lines_and_matches_performance(task):
    table = make_mixed_table(150, task=task)
    kernels = [*SIX_KERNELS, "manhattandot"]
    model = fit_model(table, kernels=kernels, B=60, weights=table["b"])
    result = rm.summary(model)
    assert len(str(result).splitlines()) <= 30
    assert len(result.members) == 60
    expected = rm.performance(model).loc[result.measures.index, ["estimate", "baseline"]]
    assert_allclose(result.measures, expected)
    main_metric = "RMSE" if task == "regression" else "AUC"
    assert [main_metric, *(f"{value:.4g}" for value in expected.loc[main_metric])] in [
        line.split() for line in str(result).splitlines()
    ]


def test_summary_counts_classes_and_prints_only_used_kernels():
    table = make_mixed_table(100).assign(
        y=lambda rows: np.where(rows["y"].rank() > 90, "ill", "well")
    )
    result = rm.summary(fit_model(table, B=3))
    assert dict(result.facts)["Classes"] == "'ill': 10 (10.0%); 'well': 90 (90.0%)"
    for kernel, n_members in result.kernels["members"].items():
        assert (kernel in str(result)) == (n_members > 0)


def test_summary_of_a_large_table_reports_its_subsample():
    model = fit_model(rm.sim_reg1(12_000, seed=1), sample_size=100)
    score, note = dict(rm.summary(model).facts)["Out-of-bag RMSE"].split(", ", 1)
    assert (float(score), note) == (
        pytest.approx(model.oob_score, rel=0.02),
        "on a sample of 10,000 rows",
    )


def test_pilot_loss_column_is_printed_as_validation_loss():
    result = rm.summary(fit_model(make_mixed_table()))
    assert "pilot loss" in result.kernels
    assert "validation loss" in str(result)
    assert "pilot" not in str(result) + result._repr_html_()

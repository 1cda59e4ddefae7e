import pickle
import re

import pytest

import randommachines as rm
from randommachines._ensemble.workers import WorkerPool
from randommachines._utils import memory
from tests.helpers import expect_error, fit_model


def test_memory_error_suggests_feasible_sample_size(monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 60_000_000)
    table = rm.sim_class(100_000, seed=1)
    with pytest.raises(MemoryError, match=r"needs about 2\d.\d GB.*60 MB is available") as caught:
        fit_model(table)
    size = int(re.search(r"sample_size=(\d+)", str(caught.value))[1])
    assert len(fit_model(table, sample_size=size).bootstrap_samples[0]) == size


def test_low_rank_svms_need_no_kernel_matrix(monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 100_000_000)
    table = rm.sim_class(20_000, seed=1)
    assert fit_model(table, kernels="vanilladot", B=1).oob_score < 0.17
    with expect_error("sample_size", MemoryError):
        fit_model(table, kernels="vanilladot", solver="libsvm")


@pytest.mark.parametrize(("available", "expected"), [(100e6, 1), (1e9, 2)])
def test_worker_count_is_limited_by_memory(available, expected, monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: available)
    counts, run = [], WorkerPool.run_jobs
    monkeypatch.setattr(
        WorkerPool, "run_jobs", lambda *a, **k: counts.append(k["n_workers"]) or run(*a, **k)
    )
    fit_model(rm.sim_class(2000, seed=1), kernels="rbfdot", B=2, n_jobs=2)
    assert counts[0] == expected


@pytest.mark.parametrize(
    ("line", "directory", "files"),
    [
        ("0::/pod/box", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/elsewhere",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_cgroup_limit_bounds_available_memory(line, directory, files, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{line}\n")
    (tmp_path / "pod/box").mkdir(parents=True)
    (tmp_path / "pod/box/memory.max").write_text("max\n")
    (tmp_path / directory).mkdir(exist_ok=True)
    for name, text in ((files[0], "5000"), (files[1], "3000"), ("memory.stat", f"{files[2]} 500")):
        (tmp_path / directory / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    assert memory.get_available_bytes() == 2500


def test_sample_size_bounds_all_svms_and_members_share_table():
    table, scored_row_counts = rm.sim_reg2(40_000, seed=1), []

    def record_loss(predicted, observed):
        scored_row_counts.append(len(observed))
        return rm.RMSE(predicted, observed)

    small_model, large_model = (
        fit_model(table, sample_size=0.01, B=B, loss_function=record_loss, kernels="rbfdot")
        for B in (1, 21)
    )
    assert {len(sample) for sample in large_model.bootstrap_samples} == {300}
    assert max(scored_row_counts) <= 5000
    sample_bytes = 300 * 8 * 8
    assert len(pickle.dumps(large_model)) - len(pickle.dumps(small_model)) < 20 * sample_bytes / 2

"""R's classifier as problems: one for each pair of classes and each calibration fold."""

import numpy as np

from randommachines._families.coupling import list_class_pairs
from randommachines._families.links import Link, VotingLink
from randommachines._families.platt import fit_platt_sigmoids
from randommachines._svm.jobs import CALIBRATION_FOLDS, CalibrationFolds, TrainingData, TrainingJob
from randommachines._svm.problems import FOLD_TOLERANCE, Problems, Solutions
from randommachines._utils.arrays import Floats, Ints, select_weights


class OneVsOneProblems:
    """A run is the entries of one class in one pair. Variant 0 is the SVM; the rest are folds."""

    def __init__(self, data: TrainingData, job: TrainingJob) -> None:
        self._sample = job.samples[0]
        self._calibration = job.calibration
        self._classes = data.y[job.row_indices].astype(np.intp)
        self.class_starts = np.searchsorted(self._classes, np.arange(data.n_classes + 1))
        self._pairs = np.column_stack(list_class_pairs(data.n_classes))
        run_classes = self._pairs.ravel()
        self._run_sizes = np.diff(self.class_starts)[run_classes]
        run_starts = np.append(0, np.cumsum(self._run_sizes))
        run_offsets = self.class_starts[run_classes] - run_starts[:-1]
        self._points = np.arange(run_starts[-1]) + run_offsets.repeat(self._run_sizes)
        signs = np.tile([-1.0, 1.0], len(self._pairs)).repeat(self._run_sizes)
        self._weights = select_weights(data.weights, job.row_indices)[self._points]

        counts = np.bincount(self._sample, minlength=len(job.row_indices))[None, self._points]
        if job.calibration:
            self._test_counts = self._count_test_entries(job.calibration)
            train_counts = counts - self._test_counts
            # A class that is entirely in the test fold is trained on as well.
            is_absent = np.add.reduceat(train_counts, run_starts[:-1], axis=1) == 0
            train_counts = np.where(is_absent.repeat(self._run_sizes, axis=1), counts, train_counts)
            counts = np.vstack([counts, train_counts])
        self.problems = Problems(
            point_indices=self._points,
            block_starts=np.ascontiguousarray(run_starts[::2]),
            targets=signs,
            sides=signs,
            counts=counts * self._weights,
            unit_costs=job.parameters.cost * job.class_costs[run_classes].repeat(self._run_sizes),
            tolerances=np.array([job.tolerance] + [FOLD_TOLERANCE] * (len(counts) - 1)),
            orders=self._list_row_orders() if job.parameters.solver.depends_on_row_order else (),
        )

    def _count_test_entries(self, calibration: CalibrationFolds) -> Ints:
        """Count how often each fold holds out each entry, with shape (n_folds, n_entries)."""
        shuffled = self._sample[calibration.shuffled_indices]
        fold_ids = calibration.fold_ids
        shifts = np.zeros(self._pairs.shape, np.intp)
        if fold_ids is None:
            sizes = np.bincount(self._classes[shuffled])
            fold_ids = np.arange(len(shuffled)) - (sizes.cumsum() - sizes).repeat(sizes)
            fold_ids %= CALIBRATION_FOLDS
            # R's round-robin continues from a pair's first class into its second.
            shifts[:, 1] = sizes[self._pairs[:, 0]]
        n_rows = len(self._classes)
        counts = np.bincount(fold_ids * n_rows + shuffled, minlength=CALIBRATION_FOLDS * n_rows)
        folds = (np.arange(CALIBRATION_FOLDS)[:, None] - shifts.ravel()) % CALIBRATION_FOLDS
        return np.asarray(counts[(folds * n_rows).repeat(self._run_sizes, axis=1) + self._points])

    def _list_row_orders(self) -> list[Ints]:
        """List each variant's entries in the order in which R passes them, for two classes."""
        orders = [self._sample]
        if self._calibration:
            shuffled = self._sample[self._calibration.shuffled_indices]
            folds = [shuffled[fold::CALIBRATION_FOLDS] for fold in range(CALIBRATION_FOLDS)]
            for index, test_indices in enumerate(folds):
                train_indices = np.concatenate(folds[:index] + folds[index + 1 :])
                orders.append(add_missing_classes(train_indices, test_indices, self._classes))
        return orders

    def fit_link(self, solutions: Solutions) -> Link:
        if not self._calibration:
            return VotingLink()
        entries, folds = np.nonzero(self._test_counts.T)
        return fit_platt_sigmoids(
            decisions=solutions.fitted[1 + folds, entries],
            signs=self.problems.targets[entries],
            pair_starts=np.searchsorted(entries, self.problems.block_starts),
            counts=self._test_counts[folds, entries].astype(float),
            class_weights=self._calibration.class_weights[self._pairs.T],
            case_weights=self._weights[entries],
        )

    def arrange_coefficients(self, solutions: Solutions) -> Floats:
        """Return each row's coefficient against each other class: (n_rows, n_classes - 1)."""
        other_classes = self._pairs[:, ::-1] - [1, 0]  # a row's own class has no column
        coefficients = np.zeros((len(self._classes), len(self.class_starts) - 2))
        columns = other_classes.ravel().repeat(self._run_sizes)
        coefficients[self._points, columns] = solutions.coefficients[0]
        return coefficients


def add_missing_classes(train_indices: Ints, test_indices: Ints, classes: Ints) -> Ints:
    """Append to `train_indices` the test rows of every class that it lacks."""
    is_present = np.bincount(classes[train_indices], minlength=classes.max() + 1) > 0
    if is_present.all():
        return train_indices
    return np.concatenate([train_indices, test_indices[~is_present[classes[test_indices]]]])

"""The base of every estimator that states an `Objective`, and is trained to a duality gap."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from gpulin import _validation as rules
from gpulin._arrays import Features
from gpulin._arrays.unused import narrowed
from gpulin._estimators.core.base import LinearModel
from gpulin._estimators.core.fit import Fit, filled_in
from gpulin._estimators.core.groups import PRUNING_ADVICE
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.on_dask import copied_to_workers
from gpulin._estimators.core.progress import progress_bar
from gpulin._estimators.core.training_set import MIN_GROUP, Part, TrainingSet
from gpulin._solvers import LocalRows, Stopping

# What `tol=0` asks for. Rounding hides any smaller gap.
_FINEST_TOL = 1e-12


class CertifiedModel(LinearModel):
    """Its targets are `Labels`, or a regressor's `Targets`."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearModel._rules,
        "C": rules.POSITIVE,
        "tol": rules.NON_NEGATIVE,
        "max_iter": rules.NONE | rules.COUNT,
        "intercept_scaling": rules.one_of("auto") | rules.POSITIVE | rules.INFINITY,
        "positive": rules.FLAG,
        "dual": rules.FLAG | rules.one_of("auto"),
        "copy_X": rules.FLAG,
        "prune": rules.NON_NEGATIVE,
    }
    _arrays_in_fit = (12, 10)
    _n_iter_is_array: ClassVar[bool] = False
    """As in scikit-learn's class of the same name."""
    _warns = True
    """False leaves it to the caller to read the gap."""
    _is_plain: ClassVar[bool] = True
    """Whether the model is the optimum of its objective on the columns as they come."""

    C: float
    alpha: Any
    tol: float
    max_iter: int | None
    intercept_scaling: Any
    positive: bool = False
    prune: float = 0.0
    random_state: Any = None
    objective_: float
    optimality_gap_: float
    _duals: Any = None

    def _objective(self, targets: Any) -> Objective:
        raise NotImplementedError

    def _strength(self) -> Any:
        """The value of C, or of alpha. A search gives the one that it chose."""
        return float(self.C) if hasattr(self, "C") else self.alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the duality gap of every problem is within `tol`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or tensor of shape (n_samples, n_features)
            The training rows. A Dask array stays on its workers.
        y : shape (n_samples,), or a column for each label or target
            Several labels a row are an indicator matrix.
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 counts as the row twice.
        """
        with self._draft() as draft:
            data = draft._read_training_set(X, y, sample_weight, on_dask=self._is_plain)
            data.require_classes(self.class_weight, 2)
            is_many = self._can_group(data.targets) and data.targets.outputs >= 2 * MIN_GROUP
            if is_many and not self.warm_start:
                data = copied_to_workers(data)
            with draft._fitting(data) as fit:
                draft._train(fit)
        return self

    @contextmanager
    def _fitting(self, data: TrainingSet, *held_out: Features, **job: Any) -> Iterator[Fit]:
        """`job` is for `Placement`. The block has to store weights on this model."""
        total = self.max_iter and self.max_iter * job.get("fits", 1)
        objective = filled_in(self, data)
        is_softmax = objective.loss.coupled and objective.loss.smooth
        job["in_blocks"] = is_softmax and isinstance(data.parts, LocalRows)
        job["in_groups"] = self._can_group(data.targets)
        with (
            self._on_used_features(data, *held_out) as (data, used),
            self._on_device(data, **job) as data,
            progress_bar(self.verbose, type(self).__name__, "gap", total) as progress,
        ):
            stopping = Stopping(float(self.tol) or _FINEST_TOL, self.max_iter, progress)
            others = [x if used is None else narrowed(x, used) for x in held_out]
            fit = Fit(self, data.map(Part.uploaded), objective, stopping, others, used)
            fit.allow_for_offsets()
            yield fit

    def _train(self, fit: Fit) -> None:
        fit.train()

    def _can_group(self, targets: Any) -> bool:
        is_several = self._is_plain and isinstance(targets, Labels) and targets.outputs > 1
        return is_several and not self._objective(targets).loss.coupled

    def _bytes_of_a_feature(self, in_coef: int) -> int:
        return 0 if self.prune else in_coef

    def _smaller_model(self, targets: Any) -> str:
        return PRUNING_ADVICE if self._can_group(targets) else super()._smaller_model(targets)

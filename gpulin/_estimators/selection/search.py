"""Cross-validation over values of C or alpha: which to try, how exactly, and which is best."""

import functools
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import to_host_matrix, to_numpy
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.training_set import TrainingSet
from gpulin._estimators.selection.folds import Fold, Given, development_set, with_requests
from gpulin._estimators.selection.scorers import positive_label
from gpulin._estimators.selection.trials import Trials, in_process, on_dask, with_own_features
from gpulin._solvers import LocalRows

DEFAULT_GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
# Where the default grid may go on to.
_BELOW, _ABOVE = (1e-3, 1e-4, 1e-5, 1e-6), (1e3, 1e4, 1e5, 1e6)
# Scores under the first count as tied if they differ by this share: a few rows tip by rounding.
_POOR, _NOISE = 0.5, 0.02
_SCORING = rules.Rule("a name or a callable", lambda x: isinstance(x, str) or callable(x))


class Search(CertifiedModel):
    """A mixin that goes before the model whose strength it chooses."""

    _parameter: ClassVar[str] = "C"
    cv: Any
    scoring: Any
    pos_label: Any = None

    @property
    def _scoring(self) -> Any:
        return None if self.scoring == "warn" else self.scoring  # scikit-learn's default

    def _strength(self) -> Any:
        return getattr(self, f"{self._parameter}_", 1.0)

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's metadata request. It includes `groups` if `cv` needs them."""
        return with_requests(super().get_metadata_routing(), self.cv)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every value on every fold, and train on all of `X` with the best.

        `sample_weight` counts in training and in scoring, and `groups` goes to the splitter.
        """
        return self._fit(Given(X, y, sample_weight, groups))

    def _fit_on_folds(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        folds: list[Fold],
        features_of: Callable[[Fold], Any],
    ) -> Self:
        """`fit`, where each fold has features of its own for all the rows."""
        own = functools.partial(with_own_features, folds=folds, features_of=features_of)
        return self._fit(Given(X, y, sample_weight, None), own)

    def _fit(self, given: Given, in_process: Callable[..., Trials] = in_process) -> Self:
        with self._draft() as draft:
            rules.check_parameters(self, {"scoring": rules.NONE | _SCORING})
            grid, (X, y, sample_weight, groups) = self._grid(), given
            # A development set would be held to the old width, and some attributes may not return.
            for name in [x for x in vars(draft) if x.endswith("_") and not x.startswith("_")]:
                delattr(draft, name)
            # Folds are cut on the host.
            given = Given(X, to_host_matrix(y), to_host_matrix(sample_weight), groups)
            data = draft._read_training_set(*given[:3], on_dask=groups is None)
            data.require_classes(self.class_weight, 2)
            if isinstance(data.targets, Labels):
                draft.pos_label_ = positive_label(data.targets, self.pos_label)
            draft._search(data, grid, given, in_process)
        return self

    def _search(
        self, data: TrainingSet, grid: np.ndarray, given: Given, in_process: Callable[..., Trials]
    ) -> None:
        development = development_set(self.cv, given.groups)
        held_out = [self._read(development[0], reset=False)] if development else []
        count = self.cv if rules.COUNT.accepts(self.cv) else 5
        with self._fitting(data, *held_out, fits=len(grid) * count) as fit:
            is_local = isinstance(data.parts, LocalRows)
            trials = in_process(fit, given) if is_local else on_dask(fit)
            ratios, keeps_weights = self._forms(fit)
            trials.sweep(self._parameter, ratios, grid.tolist(), keeps_weights)
            for value in self._beyond_the_grid(trials.means):
                trials.add(value)
            self._finish(fit, trials)

    def _forms(self, fit: Fit) -> tuple[list[float], bool]:
        """The values of `l1_ratio` to try, and whether the folds' weights are wanted."""
        return [fit.objective.l1_ratio], False

    def _finish(self, fit: Fit, trials: Trials) -> None:
        self._choose(trials, 0)
        fit.train(fit.objective._replace(**{self._parameter: self._strength()}))

    def _grid(self) -> np.ndarray:
        name = f"{self._parameter}s"
        given = getattr(self, name)
        if name == "Cs" and isinstance(given, Integral):
            if int(given) < 2:
                raise ValueError(f"Cs={given} asks for that many values. To try one, pass Cs=[C].")
            return np.logspace(-4, 4, int(given))
        try:
            grid = np.atleast_1d(to_numpy(given)).astype(float)
        except (TypeError, ValueError):
            grid = np.array([np.nan])
        if not grid.size:
            raise ValueError(f"{name} is empty. List the values of {self._parameter} to try.")
        rule = self._rules[self._parameter] if name == "Cs" else rules.NON_NEGATIVE
        if grid.ndim > 1 or not all(map(rule.accepts, grid.tolist())):
            raise ValueError(f"Each of {name} must be {rule.expected}, but they are {given!r}.")
        return grid

    def _further_values(self) -> list[float]:
        given = getattr(self, f"{self._parameter}s")
        return [*_BELOW, *_ABOVE] if isinstance(given, tuple) and given == DEFAULT_GRID else []

    def _beyond_the_grid(self, means: Callable[[], dict[float, float]]) -> Iterator[float]:
        """Further values, while an end of the default grid is best. `means` is asked after each."""
        for below, above in zip(_BELOW, _ABOVE, strict=True) if self._further_values() else ():
            scores = np.array(sorted(means().items()))[:, 1]
            best = np.flatnonzero(_is_best(scores)).tolist()
            is_poor = 0 < scores.max() < _POOR and scores.min() > (1 - _NOISE) * scores.max()
            is_tied = len(best) == len(scores) and scores[0] != 1
            if is_tied or (is_poor and self._parameter == "C"):
                # Under too strong a penalty, every value predicts the commonest class alike.
                yield above if self._parameter == "C" else below
            elif best in ([0], [len(scores) - 1]):
                yield above if best[0] else below
            else:
                return

    def _choose(self, trials: Trials, ratio: int) -> None:
        scores = trials.scores[:, :, ratio]
        self.train_scores_, self.validation_scores_ = scores
        if not (usable := trials.usable).all():
            left_out = np.flatnonzero(~usable).tolist()
            rules.warn(f"The score is undefined on folds {left_out}; they get no say.")
        grid, means = np.array(trials.values), scores[1][usable].mean(axis=0)
        self.best_score_: Any = float(means.max())
        setattr(self, f"{self._parameter}s_", grid)
        setattr(self, f"{self._parameter}_", self._best_value(grid, means))

    def _best_value(self, grid: np.ndarray, means: np.ndarray) -> float:
        """The strongest penalty wins a tie."""
        return float((min if self._parameter == "C" else max)(grid[_is_best(means)]))


def _is_best(scores: np.ndarray) -> np.ndarray:
    return scores >= scores.max() - 1e-12 * abs(scores.max())

"""Each loss against calculus, and its NumPy, Numba and CUDA forms against each other."""

import ctypes
import importlib
import inspect
import pkgutil

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import gpulin
from bench.generated import zipf_text
from gpulin import _losses
from gpulin._arrays import NumpyOps as ops
from gpulin._arrays import choose_backend, read_features, scalar_function
from gpulin._estimators.models import svm
from gpulin._losses import CertifiedLoss, Loss, MarginLoss, softmax_dual
from gpulin._losses.hinge import Hinge
from gpulin._losses.softmax import Softmax
from gpulin._penalties import Penalty
from tests.routing import fit_by


def every_loss():
    """Found in the package, so that a new one is tested without being listed."""
    for found in pkgutil.iter_modules(_losses.__path__, "gpulin._losses."):
        for _, kind in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            is_own = kind.__module__ == found.name and not inspect.isabstract(kind)
            if is_own and issubclass(kind, Loss):
                yield kind()


LOSSES = list(every_loss())
CERTIFIED = [loss for loss in LOSSES if isinstance(loss, CertifiedLoss)]
MARGIN = [loss for loss in LOSSES if isinstance(loss, MarginLoss)]
seeds = st.integers(0, 10**6)


def each(losses):
    return pytest.mark.parametrize("loss", losses, ids=lambda loss: type(loss).__name__)


def sample(seed, scale=3.0):
    generator = np.random.default_rng(seed)
    targets = np.where(np.arange(4) == generator.integers(4, size=(50, 1)), 1.0, -1.0)
    return scale * generator.normal(size=(50, 4)), targets, generator.normal(size=(50, 4))


def extreme_sample():
    scores, targets, _ = sample(0)
    scores[:2] = [[0, 1, -1, 5000], [-5000, 0, 1, -1]]
    return scores, targets


def by_row(terms):
    return terms.sum(axis=1)


def test_no_loss_is_left_out():
    names = {type(loss).__name__ for loss in CERTIFIED}
    assert names >= {"Hinge", "Logistic", "Softmax", "SquaredError", "SquaredHinge"}


@each(CERTIFIED)
@given(seeds)
def test_the_derivative(loss, seed):
    scores, targets, change = sample(seed)
    up, down = (by_row(loss.value(ops, scores + step * change, targets)) for step in (1e-7, -1e-7))
    expected = by_row(loss.derivative(ops, scores, targets) * change)
    np.testing.assert_allclose((up - down) / 2e-7, expected, atol=1e-5)


@each(CERTIFIED)
@given(seeds)
def test_the_hessian_product_and_diagonal(loss, seed):
    scores, targets, change = sample(seed)
    smoothing, costs = (-0.3 * targets, np.full((1, 4), 0.5)), 0.5 * (np.arange(50) % 4)[:, None]
    up, down, (_, curvature) = (
        loss.derivatives(ops, scores + step * change, targets, *smoothing)
        for step in (1e-7, -1e-7, 0)
    )
    product = loss.hessian_product(ops, change, costs * curvature)
    np.testing.assert_allclose(costs * (up[0] - down[0]) / 2e-7, product, atol=1e-6)
    diagonal = sum(unit * loss.hessian_product(ops, unit, costs * curvature) for unit in np.eye(4))
    np.testing.assert_allclose(
        loss.hessian_diagonal(ops, costs * curvature, costs), diagonal, atol=1e-12
    )


@each(CERTIFIED)
@given(seeds, st.sampled_from([0.1, 3, 50, 1000]))
def test_the_conjugate_bounds_the_loss_and_meets_it_at_the_derivative(loss, seed, scale):
    scores, targets, arbitrary = sample(seed, scale)

    def gap(duals):
        duals = loss.feasible(ops, duals, targets)
        assert np.abs(duals).max() <= loss.dual_bound * (1 + 1e-15)
        value, conjugate = loss.value(ops, scores, targets), loss.conjugate(ops, duals, targets)
        return by_row(value + conjugate - duals * scores) / (1 + by_row(value))

    assert (gap(3 * arbitrary) >= -1e-12).all()
    np.testing.assert_allclose(gap(loss.derivative(ops, scores, targets)), 0, atol=1e-11)


@each(MARGIN)
@given(st.floats(0, 1), st.floats(-8, 8), st.sampled_from([1e-3, 0.5, 30]))
def test_dual_steps_climb_to_the_best_alpha(loss, share, margin, norm):
    def compiled(address):
        return ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(address)

    def gain(alpha):
        return value(alpha, 0, 0) - alpha * margin - 0.5 * norm * (alpha - start) ** 2

    step, gap, value = map(compiled, loss.compiled_dual())
    high = min(loss.dual_bound, 40)
    alpha = start = share * high
    for _ in range(300):  # as a step moves the weights, the margin follows
        before, alpha = alpha, step(alpha, margin + norm * (alpha - start), norm)
        assert 0 <= alpha <= loss.dual_bound
        assert gain(alpha) >= gain(before) - 1e-12
    best = scipy.optimize.minimize_scalar(
        lambda x: -gain(x), bounds=(0, high), options={"xatol": 1e-10}
    )
    assert gain(alpha) >= -best.fun - 1e-8
    assert gap(alpha, margin + norm * (alpha - start), 0) == pytest.approx(0, abs=1e-8)


@each(MARGIN)
@given(st.floats(-3, 3), st.floats(-0.3, 0.3))
def test_the_estimate_of_a_rows_gap_is_close_near_the_optimum(loss, margin, offset):
    alpha = loss.margin_derivatives(ops, margin + offset)[0]
    exact = loss.margin_value(ops, margin) - loss.dual_value(ops, alpha) + alpha * margin
    # An estimate that is right to second order is off by a share in proportion to the offset.
    assert loss.dual_gap(ops, alpha, margin) == pytest.approx(exact, rel=abs(offset) / 5, abs=1e-12)


@given(seeds)
def test_the_dual_of_softmax_agrees_with_its_conjugate(seed):
    loss, (scores, targets, change) = Softmax(), sample(seed, 1.0)
    best, duals = (loss.derivative(ops, scores + step * change, targets) for step in (0, 0.03))
    conjugates = by_row(loss.conjugate(ops, duals, targets))
    values = np.vectorize(softmax_dual.dual_value)(np.abs(duals), targets, 0.0)
    np.testing.assert_allclose(by_row(values), -conjugates)
    gaps = [
        softmax_dual.dual_gap(4, *row) for row in zip(abs(duals), abs(best), targets, strict=True)
    ]
    exact = conjugates + by_row(loss.value(ops, scores, targets) - duals * scores)
    np.testing.assert_allclose(gaps, exact, rtol=0.05)


@each([loss for loss in LOSSES if not loss.coupled])
def test_the_compiled_derivative_equals_the_array_form(loss):
    scores, targets = extreme_sample()
    compiled = np.vectorize(scalar_function(loss.derivative, 2).ctypes)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compiled(scores, targets, 0), loss.derivative(ops, scores, targets), atol=1e-15
        )


def _value_and_derivative(ops, scores, targets, loss):
    return loss.value(ops, scores, targets), loss.derivative(ops, scores, targets)


def _dual_functions(ops, scores, targets, loss):
    alpha, margins = 0.3 + 0.2 * targets, targets * scores
    return loss.dual_step(ops, alpha, margins, 1.5), loss.dual_gap(ops, alpha, margins)


def assert_as_in_numpy(backend, formula, loss, dtype):
    scores, targets = extreme_sample()
    scores = scores.astype(dtype)
    device = choose_backend(backend.device, read_features(scores), 0, 1)
    with device.active():
        out = [device.from_host(np.empty_like(scores)) for _ in range(2)]
        device.apply(
            formula, device.from_host(scores), device.from_host(targets, np.int8), loss, out=out
        )
    tolerance = 20 * np.finfo(dtype).eps
    for actual, wanted in zip(out, formula(ops, scores.astype(float), targets, loss), strict=True):
        np.testing.assert_allclose(device.to_host(actual), wanted, rtol=tolerance, atol=tolerance)


@each(LOSSES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_device_gives_the_numpy_values(backend, loss, dtype):
    assert_as_in_numpy(backend, _value_and_derivative, loss, dtype)


@each(MARGIN)
def test_every_device_takes_dual_steps(backend, loss):
    assert_as_in_numpy(backend, _dual_functions, loss, np.float64)


class WideHinge(Hinge):
    def __init__(self, width):
        self.width = width

    def margin_value(self, ops, margins):
        return ops.maximum(self.width - margins, 0)

    def dual_value(self, ops, alpha):
        return self.width * alpha

    def dual_step(self, ops, alpha, margins, norms):
        return super().dual_step(ops, alpha, margins + 1 - self.width, norms)


class SmoothedHinge(MarginLoss):
    """Linear, and so without curvature, where training starts."""

    dual_bound = 1.0

    def margin_value(self, ops, margins):
        alpha = self.margin_derivatives(ops, margins)[0]
        return self.dual_value(ops, alpha) - alpha * margins

    def margin_derivatives(self, ops, margins):
        alpha = ops.minimum(ops.maximum(2 * (1 - margins), 0), 1)
        return alpha, 2 * ops.sign(alpha) * (alpha != 1)

    def dual_value(self, ops, alpha):
        return alpha - alpha**2 / 4

    def dual_step(self, ops, alpha, margins, norms):
        return ops.minimum(ops.maximum(alpha + (1 - margins - alpha / 2) / (norms + 0.5), 0), 1)


def test_a_new_loss_with_a_kink_is_certified(backend, monkeypatch):
    X, y = zipf_text(200, 100, 10)
    # Doubling the weights doubles the margins, and so this objective is four times the hinge's.
    expected = 4 * gpulin.LinearSVC(loss="hinge", C=0.5).fit(X, y).objective_
    monkeypatch.setitem(svm._LOSSES, "squared_hinge", WideHinge(2.0))
    assert gpulin.LinearSVC(device=backend.device).fit(X, y).objective_ == pytest.approx(
        expected, rel=1e-4
    )


def test_proximal_newton_takes_a_loss_that_starts_linear(monkeypatch):
    monkeypatch.setitem(svm._LOSSES, "squared_hinge", SmoothedHinge())
    model = fit_by("proximal", gpulin.LinearSVC("l1", device="cpu"), *zipf_text(3000, 2000, 30))
    assert model.optimality_gap_ <= 1e-4


def _equalities_and_powers(ops, scores, targets, _loss):
    return ops.where(scores == 0, targets, scores**2), (scores != targets) * ops.abs(scores) ** 0.5


def test_formulas_may_compare_and_raise_to_powers(backend):
    assert_as_in_numpy(backend, _equalities_and_powers, None, np.float64)
    compiled = scalar_function(lambda ops, x, y: sum(_equalities_and_powers(ops, x, y, None)), 2)
    assert [compiled.ctypes(x, 4, 0) for x in (0, 4, 9)] == [4, 16, 84]


def test_a_loss_with_a_parameter_gets_its_own_kernels(backend):
    assert WideHinge(2.0) == WideHinge(2.0)
    for width in (2.0, 3.0):
        assert_as_in_numpy(backend, _value_and_derivative, WideHinge(width), np.float64)
        assert scalar_function(WideHinge(width).derivative, 2).ctypes(2.5, 1, 0) == -(width > 2.5)


@pytest.mark.parametrize("l1", [0.0, 0.3, 1.0])
@given(st.floats(-5, 5), st.floats(0.01, 10))
def test_a_penaltys_prox_and_conjugate(l1, weight, step):
    penalty, grid = Penalty(l1), np.linspace(-8, 8, 16_001)
    values = l1 * np.abs(grid) + (1 - l1) * grid**2 / 2
    np.testing.assert_allclose(penalty.value(ops, grid), values)
    best = grid[np.argmin(step * values + (grid - weight) ** 2 / 2)]
    assert penalty.prox(ops, weight, step) == pytest.approx(best, abs=1e-3)
    gradient = weight / 5 if l1 == 1 else weight
    assert penalty.conjugate(ops, gradient) == pytest.approx(
        np.max(gradient * grid - values), abs=1e-6
    )

"""Seeded properties of every certified estimator, against plain NumPy and SciPy."""

import ml_dtypes
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.special import logsumexp, softmax, xlogy
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris

import gpulin
from tests.support import each_storage, host

CLASSIFIERS = {
    "svm": gpulin.LinearSVC(),
    "hinge": gpulin.LinearSVC(loss="hinge"),
    "l1 svm": gpulin.LinearSVC("l1"),
    "scaled intercept": gpulin.LinearSVC(intercept_scaling=0.3),
    "crammer-singer": gpulin.LinearSVC(multi_class="crammer_singer"),
    "logistic": gpulin.LogisticRegression(),
    "l1 logistic": gpulin.LogisticRegression(l1_ratio=1),
    "elastic ovr": gpulin.LogisticRegression(l1_ratio=0.4, multi_class="ovr"),
    "multinomial": gpulin.LogisticRegression(multi_class="multinomial", C=3),
    "liblinear": gpulin.LogisticRegression(solver="liblinear"),
    "ridge classifier": gpulin.RidgeClassifier(2.0),
}
REGRESSORS = {
    "svr": gpulin.LinearSVR(),
    "squared svr": gpulin.LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
    "ridge": gpulin.Ridge(3.0),
    "positive ridge": gpulin.Ridge(positive=True),
    "lasso": gpulin.Lasso(0.05),
    "elastic net": gpulin.ElasticNet(0.1),
}
MODELS = CLASSIFIERS | REGRESSORS
SEARCHES = {
    "svm search": gpulin.LinearSVCCV([0.1, 1], cv=2),
    "logistic search": gpulin.LogisticRegressionCV([0.1, 1], cv=2),
    "ridge search": gpulin.RidgeCV([1, 10], cv=2),
    "ridge classifier search": gpulin.RidgeClassifierCV([1, 10]),
}


def sample(model, seed, rows=60):
    """Values on a grid of 1/4, which every type holds, also after a shift."""
    r = np.random.default_rng(seed)
    X = np.round(4 * r.normal(size=(rows, 4))) / 4 * (r.random((rows, 4)) < 0.8)
    t = X @ r.normal(size=4) + r.normal(size=rows)
    cuts = np.quantile(t, [0.4, 0.7][: 1 + seed % 2])
    return X, np.digitize(t, cuts) if is_classifier(model) else t, r.uniform(0.2, 3, rows)


class Stated:
    """The objective in a model's docstring."""

    def __init__(self, model, X, y, weights):
        self.X, self.w, kind = np.asarray(X, float), weights[:, None], type(model).__name__
        given = model.get_params() | {
            x[:-1]: value for x, value in vars(model).items() if x[-1] == "_"
        }
        self.C, self.alpha = given.get("C", 1.0), given.get("alpha", 1.0)
        self.l1 = float(given.get("l1_ratio", kind == "Lasso" or given.get("penalty") == "l1"))
        self.l2, self.epsilon = 1 - self.l1, given.get("epsilon", 0)
        self.scaling, self.loss = (
            given.get("intercept_scaling", np.inf),
            given.get("loss", "square"),
        )
        self.positive, self.y = given.get("positive"), y[:, None]
        if is_classifier(model):
            self.y = np.where(y[:, None] == model.classes_[-len(model.intercept_) :], 1.0, -1.0)
        is_binary, multi_class = self.y.shape[1] == 1, given.get("multi_class")
        if "Logistic" in kind:
            is_ovr = is_binary or multi_class == "ovr" or model.solver == "liblinear"
            self.loss = "logistic" if is_ovr else "softmax"
        if multi_class == "crammer_singer":
            self.loss = "hinge" if is_binary else multi_class
        if is_binary and multi_class in ("crammer_singer", "multinomial"):
            self.l2 /= 2
        if "Ridge" in kind:
            self.l2 = 2
        elif self.loss == "square":
            self.C = 0.5 / weights.sum()
        coef = model.coef_.toarray() if scipy.sparse.issparse(model.coef_) else model.coef_
        self.coef, self.intercept = (
            np.atleast_2d(coef).T.astype(float),
            np.float64(model.intercept_),
        )

    def losses(self, z):
        y, own = self.y, z[self.y > 0] if z.shape[1] > 1 else None
        return {
            "square": lambda: (z - y) ** 2,
            "hinge": lambda: np.maximum(1 - y * z, 0),
            "squared_hinge": lambda: np.maximum(1 - y * z, 0) ** 2,
            "logistic": lambda: np.logaddexp(0, -y * z),
            "softmax": lambda: (logsumexp(z, axis=1) - own)[:, None],
            "crammer_singer": lambda: ((z + (y < 0)).max(axis=1) - own)[:, None],
            "epsilon_insensitive": lambda: np.maximum(abs(z - y) - self.epsilon, 0),
            "squared_epsilon_insensitive": lambda: np.maximum(abs(z - y) - self.epsilon, 0) ** 2,
        }[self.loss]()

    def value(self, coef=None, intercept=None):
        coef, intercept = (self.coef, self.intercept) if coef is None else (coef, intercept)
        w = np.append(coef, intercept / self.scaling)
        penalty = self.l1 * abs(w).sum() + self.l2 * (w @ w) / 2
        return self.alpha * penalty + self.C * np.sum(
            self.w * self.losses(self.X @ coef + intercept)
        )

    def gap(self):
        """From the duals that the weights imply, for a smooth loss and an intercept of no size."""
        z, y = self.X @ self.coef + self.intercept, self.y
        if self.loss == "softmax":
            p = softmax(z, axis=1)
            u, conjugate = p - (y > 0), xlogy(p, p)
        elif self.loss == "logistic":
            p = np.exp(-np.logaddexp(0, y * z))
            u, conjugate = -y * p, xlogy(p, p) + xlogy(1 - p, 1 - p)
        else:
            u = 2 * np.sign(z - y) * np.sqrt(self.losses(z))
            conjugate = u * y + u * u / 4 + self.epsilon * abs(u)
        costs = self.C * self.w
        pulls, imbalance = -self.X.T @ (costs * u), np.sum(costs * u, axis=0)
        pulls = np.maximum(pulls, 0) if self.positive else abs(pulls)
        if np.isfinite(self.scaling):
            pulls = np.append(pulls, abs(imbalance) * self.scaling)
        else:
            assert abs(imbalance).max() < 1e-4 * costs.sum()
        excess = np.maximum(pulls - self.alpha * self.l1, 0)
        dual = -np.sum(costs * conjugate) - np.sum(excess**2) / (2 * self.alpha * self.l2)
        return abs(1 - dual / self.value())

    def optimum(self):
        """By SciPy, with a slack variable for each row's kink and for each weight's size."""
        (rows, width), outputs = self.X.shape, self.y.shape[1]
        count, is_joint = (width + 1) * outputs, self.loss == "crammer_singer"
        slacks = (rows, 1 if is_joint else outputs)
        is_kinked = self.loss in ("hinge", "crammer_singer", "epsilon_insensitive")

        def parts(x):
            table = x[:count].reshape(-1, outputs)
            w = np.append(table[:-1], table[-1] / self.scaling)
            return self.X @ table[:-1] + table[-1], w, x[count : 2 * count], x[2 * count :]

        def value(x):
            z, w, sizes, slack = parts(x)
            losses = slack.reshape(slacks) if is_kinked else self.losses(z)
            penalty = self.l1 * sizes.sum() + self.l2 * (w @ w) / 2
            return self.alpha * penalty + self.C * np.sum(self.w * losses)

        def limits(x):
            (z, w, sizes, slack), y = parts(x), self.y
            found = [sizes - w, sizes + w, slack]
            if is_joint:
                found.append(slack[:, None] - (z + (y < 0) - z[y > 0][:, None]))
            elif self.loss == "hinge":
                found.append(slack.reshape(slacks) - (1 - y * z))
            elif is_kinked:
                found += [slack[:, None] - (z - y), slack[:, None] + (z - y)]
            return np.concatenate([x.ravel() for x in found])

        start = np.zeros(2 * count + is_kinked * np.prod(slacks))
        constraints, options = {"type": "ineq", "fun": limits}, {"ftol": 1e-11, "maxiter": 300}
        x = scipy.optimize.minimize(value, start, constraints=constraints, options=options).x
        table = x[:count].reshape(-1, outputs)
        return self.value(table[:-1], table[-1])


@pytest.mark.parametrize("name", MODELS | SEARCHES)
def test_the_objective_is_that_of_the_returned_weights(backend, name):
    model = clone((MODELS | SEARCHES)[name]).set_params(device=backend.device)
    first = list(MODELS | SEARCHES).index(name)
    for seed in range(first, first + (1 if backend.device == "cuda" else 6)):
        X, y, weights = sample(model, seed)
        X[:, 2] += [0, 30, 150_000][seed % 3] * (name != "scaled intercept")
        X = X.astype(np.float64 if seed % 6 == 5 else np.float32)
        y = y if is_classifier(model) else y * 3.7 ** (seed % 4) + 1000 * (seed % 2)
        prune = {"prune": 0.1 * (seed % 4 == 3)} if is_classifier(model) else {}
        given = scipy.sparse.csr_array(X) if seed % 4 < 2 else X
        model.set_params(**prune).fit(backend.put(given), y, weights)
        assert model.objective_ == pytest.approx(Stated(model, X, y, weights).value(), rel=1e-9)
        assert model.optimality_gap_ <= model.tol or prune["prune"]


def test_intercepts_are_not_moved_after_the_certificate(backend):
    X, y = load_iris(return_X_y=True)
    X = (X + np.array([0, 0, 150_000, 0])).astype(np.float32)
    model = gpulin.LogisticRegression(l1_ratio=1, device=backend.device).fit(X, y)
    assert model.objective_ == pytest.approx(Stated(model, X, y, np.ones(150)).value(), rel=1e-10)
    assert model.optimality_gap_ <= model.tol


@pytest.mark.parametrize("name", [x for x in MODELS if x != "positive ridge"])
@pytest.mark.parametrize("scaling", [1.0, np.inf])
def test_the_gap_bounds_the_distance_to_an_independent_optimum(request, name, scaling):
    model = clone(MODELS[name])
    if "intercept_scaling" in model.get_params():
        model.set_params(intercept_scaling=scaling)
    X, y, weights = sample(model, 1 if scaling > 1 else 2, rows=20)
    best = Stated(model.fit(X, y, weights), X, y, weights).optimum()
    for tol in (0.3, 1e-6, 0.5, 1e-2, 1e-5):
        if tol == 0.5:
            request.getfixturevalue("iterative")
        model.set_params(tol=tol).fit(X, y, weights)
        assert model.objective_ * (1 - model.optimality_gap_) <= best * (1 + 1e-9)
    assert model.objective_ == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    "name",
    [x for x in MODELS if x not in ("hinge", "crammer-singer", "svr", "lasso") and "l1" not in x],
)
def test_the_gap_follows_from_the_returned_weights(name):
    for seed in range(3):
        X, y, weights = sample(MODELS[name], seed)
        model = clone(MODELS[name]).set_params(tol=1e-11).fit(X, y, weights)
        assert Stated(model, X, y, weights).gap() < 1e-5


def answers(model, X):
    scores = host(model.decision_function(X) if is_classifier(model) else model.predict(X))
    return scores - scores.mean(axis=1, keepdims=True) if scores.ndim == 2 else scores


@each_storage
@pytest.mark.parametrize("name", [x for x in MODELS if x != "scaled intercept"])
def test_a_shift_of_the_input_changes_no_answer(name, store):
    model = clone(MODELS[name]).set_params(tol=1e-9)
    X, y, weights = sample(model, 3)
    free = {"intercept_scaling": np.inf} if "intercept_scaling" in model.get_params() else {}
    expected = answers(clone(model).set_params(**free).fit(X, y, weights), X)
    for shift in ([0, 20, 0, 0], [10**6, 0, -300, 0], [0, 1.7e9, 0, 40]):
        moved = store((X + shift).astype(np.float64 if shift[1] else np.float32))
        offset = 0 if is_classifier(model) else shift[0]
        found = answers(model.fit(moved, y + offset, weights), moved)
        np.testing.assert_allclose(found - offset, expected, atol=2e-3)


COUNTING = [gpulin.MultinomialNB(), gpulin.BernoulliNB(), gpulin.ComplementNB(), gpulin.NBSVM()]


@pytest.mark.parametrize("model", [*MODELS.values(), *COUNTING], ids=repr)
def test_the_type_of_the_input_changes_no_answer(model):
    X, y, weights = sample(model, 5)
    X, model = abs(4 * X), clone(model)
    model.set_params(**{"tol": 1e-8} if "tol" in model.get_params() else {})
    expected = answers(model.fit(X, y, weights), X)
    for kind in ("f4", "f2", ml_dtypes.bfloat16, "i8", "u1", ">f8", ">i4"):
        found = answers(model.fit(X.astype(kind), y, weights), X.astype(kind))
        np.testing.assert_allclose(found, expected, atol=5e-3, err_msg=str(kind))


@pytest.mark.parametrize("size", [1e-60, 1e60])
def test_float32_weights_survive_the_units_of_the_targets(size):
    X, y, weights = sample(gpulin.Ridge(), 0)
    model = gpulin.Ridge().fit(X.astype(np.float32), size * y, weights)
    assert model.objective_ / Stated(model, X, size * y, weights).value() == pytest.approx(1)


@pytest.mark.parametrize("kind", [gpulin.SGDClassifier, gpulin.SGDRegressor, gpulin.Perceptron])
def test_narrow_types_train_as_float32_does(kind):
    model = kind(random_state=0, max_iter=5, tol=None)
    X, y, weights = sample(model, 5)
    X = abs(4 * X).astype(np.float32)
    expected = answers(model.fit(X, y, sample_weight=weights), X)
    for narrow in ("f2", ml_dtypes.bfloat16, "i8", "u1", ">i4"):
        found = answers(model.fit(X.astype(narrow), y, sample_weight=weights), X.astype(narrow))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=str(narrow))


@pytest.mark.parametrize(("seed", "offset"), [(5, 0), (5, 55), (9, 30), (7, 55)])
def test_a_free_intercept_with_no_row_near_its_kink(backend, seed, offset):
    model = gpulin.LinearSVC(loss="hinge", intercept_scaling=np.inf, device=backend.device)
    X, y, weights = sample(model, seed)
    X = (X + np.array([0, 0, offset, 0])).astype(np.float32)
    assert model.fit(scipy.sparse.csr_array(X), y, weights).optimality_gap_ <= model.tol

"""Fits by chosen solvers, with no other to finish for them."""

from unittest import mock

from gpulin._solvers import routes


def fit_by(solver, model, *arguments):
    with mock.patch.object(routes, "ROUTES", [routes.Route(routes.anything, solver)]):
        model.fit(*arguments)
    assert model.solver_ == solver
    return model


def fit_first_by(solver, model, *arguments):
    """The whole table then takes what it leaves."""
    table = [routes.Route(routes.anything, solver), *routes.ROUTES]
    with mock.patch.object(routes, "ROUTES", table):
        return model.fit(*arguments)

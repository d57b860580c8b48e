from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from kinscore.advice.member import learner
from kinscore.estimate.regression import corners
from tests.linear_sites import OPEN, PRIVATE, SLOPES, site, study

WIDE = np.tile(SLOPES, 4) / 2


def error(model, test):
    truth = test.value if model.classes is None else np.eye(len(model.classes))[test.y]
    return np.mean((model.predict_encoded(test.layout, test.x) - truth) ** 2)


def error_alone(own, test):
    if own.value is not None:
        return np.mean((Ridge().fit(own.x, own.value).predict(test.x) - test.value) ** 2)
    chances = LogisticRegression(C=0.3).fit(own.x, own.y).predict_proba(test.x)
    return np.mean((chances - np.eye(chances.shape[1])[test.y]) ** 2)


@pytest.mark.parametrize("classes", [2, 3])
def test_under_one_prior_the_learner_is_scikit_learns_ridge_logistic_regression(classes):
    rows, variance = site("a", 300, classes=classes), 0.05
    x = np.c_[np.ones(300), rows.x]
    prior = learner.Priors(
        np.zeros((1, 1, 7, classes - 1)), np.diag([1e6, *[variance] * 6])[None], np.ones((1, 1))
    )
    found = learner.chances_of(x @ learner.fit_classes(x, corners(classes)[rows.y], prior))
    # For two classes scikit-learn penalises the log odds, which are sqrt(2) times as long.
    fitted = LogisticRegression(C=variance * (2 if classes == 2 else 1), tol=1e-8).fit(rows.x, rows.y)
    assert found == pytest.approx(fitted.predict_proba(rows.x), abs=0.003)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_small_member_gets_a_better_model_than_alone_even_from_peers_at_another_level(classes):
    how = {"classes": classes, "slopes": WIDE}
    own, test = site("own", 120, **how), site("test", 8000, **how)
    found = study(own, site("b", 4000, level=0.8, **how), site("c", 3000, level=0.5, **how)).sites[0]
    assert error(found.model, test) < 0.92 * error_alone(own, test)
    assert (found.model.covered_by_rho, found.model.peers) == (False, ("b", "c"))
    assert found.shared_model.covered_by_rho


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize(("peer", "rho"), [(-WIDE, 0.5), (WIDE, 1e-6)])
def test_a_wrong_or_drowned_peer_does_no_harm(classes, peer, rho):
    own, test = (
        site(name, rows, classes=classes, slopes=WIDE) for name, rows in (("own", 300), ("test", 8000))
    )
    settings = PRIVATE.model_copy(update={"rho": rho})
    found = study(own, site("b", 4000, classes=classes, slopes=peer), settings=settings).sites[0]
    assert error(found.model, test) < 1.03 * error_alone(own, test)


def test_coefficients_are_in_the_schemas_units():
    found = study(site("a", 3000, classes=0, level=2, shift=1), site("b", 3000, classes=0, level=2)).sites[0]
    for model in (found.model, found.shared_model):
        assert [*model.coefficients.values()] == pytest.approx(SLOPES, abs=0.08)
        assert model.intercept == pytest.approx(2, abs=0.12)


def test_the_shared_model_is_the_same_at_every_site_and_near_the_pooled_logistic_one():
    sites, test = [site(name, 3000, level=-1) for name in "abc"], site("test", 8000, level=-1)
    first, *others = (each.shared_model for each in study(*sites).sites)
    assert others == [first, first]
    assert error(first, test) < 1.05 * error_alone(sites[0], test)


def test_no_figure_is_taken_on_rows_that_its_model_was_fitted_to():
    """With 60 columns and labels dealt at random, such a figure would be an AUC near 0.9."""
    sites = [site(name, 150, slopes=np.zeros(60)) for name in "abc"]
    for each in study(*sites, settings=OPEN).sites:
        rows = each.comparison
        assert max(rows.alone.auc, rows.peers.auc, rows.borrowed.auc) < 0.65


def test_the_comparison_foretells_the_error_on_new_rows():
    own, test = site("own", 1500, classes=0), site("test", 8000, classes=0)
    found = study(own, site("b", 3000, classes=0, level=1)).sites[0]
    assert found.comparison.borrowed.rmse == pytest.approx(error(found.model, test) ** 0.5, rel=0.07)
    assert found.comparison.peers.rmse == pytest.approx(2**0.5, rel=0.1)


def test_embeddings_wider_than_the_releases_keep_what_only_the_members_rows_show():
    def embedded(name, rows):
        made = site(name, rows, classes=3)
        mixing = np.random.default_rng(0).normal(size=(6, 200)) / 3
        x = made.x @ mixing + np.random.default_rng([rows, 1]).normal(size=(rows, 200)) / 2
        features = tuple(replace(made.layout.features[0], name=f"e{n}", column=f"e{n}") for n in range(200))
        return replace(made, x=x.clip(-6, 6), layout=replace(made.layout, features=features))

    own, test = embedded("own", 150), embedded("test", 2000)
    assert error(study(own, embedded("b", 1000)).sites[0].model, test) < error_alone(own, test)

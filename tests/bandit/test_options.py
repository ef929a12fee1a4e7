"""A policy's options: each either changes what it plays, or gets a warning."""

import pandas as pd
import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.catalogue import built_in
from random_models import random_bandit

CHANGES = {
    "cells": "context",
    "delta": 0.9,
    "alpha": 0.9,
    "alpha_r": 0.1,
    "alpha_c": 0.1,
    "noise": 0.01,
    "gamma": 30,
}
BASES = ["uniform", "d-ucb", "d-ts", "f-ucb-plus", "f-ts", "f-ts-robust", "linucb", "fair-linucb"]


@pytest.fixture(scope="module", params=[0.1, "bernoulli"])
def study(request, tmp_path_factory):
    toy = random_bandit(2, "direct", noise=request.param)
    return toy.study(tmp_path_factory.mktemp("options"), rounds=600, sample=600)


@pytest.mark.parametrize("base", BASES)
def test_an_option_gets_a_warning_exactly_if_it_changes_nothing(base, study, caplog):
    def played(**option):
        policy = {"name": "mine", "base": base, **option}
        return pd.concat(study.history(policy, tau=tau) for tau in (0.25, 0.6))

    plain = played()
    assert "does nothing" not in caplog.text
    for option, value in CHANGES.items():
        caplog.clear()
        is_idle = played(**{option: value}).equals(plain)
        assert (f"sets `{option}`, which does nothing" in caplog.text) == is_idle, option


def test_with_a_gamma_of_0_fair_linucb_is_linucb(study):
    fair = study.history({"name": "mine", "base": "fair-linucb", "gamma": 0})
    assert fair.equals(study.history({"name": "mine", "base": "linucb"}))


def test_a_simulation_warns_too_and_of_an_idle_suffix(caplog):
    fairbandit.load_study("job-ads").simulate(["linucb-auto"], trials=1, rounds=5)
    assert "'linucb-auto' sets `cells`, which does nothing" in caplog.text


def test_robust_starts_warm_and_needs_a_guard_with_intervals():
    study, user = fairbandit.load_study("job-ads"), {"male": 1, "senior": 0}
    by_key = study.policy({"name": "f-ts-robust", "base": "f-ts", "robust": True}, tau=0.3)
    assert by_key.select(user) == study.policy("f-ts-robust", tau=0.3).select(user)
    assert built_in("f-ucb-careful-robust")["warm"]
    for name in "d-ts-robust", "f-ucb-robust":
        with pytest.raises(FairbanditError, match="`robust` needs a tight or mixing guard"):
            study.policy(name, tau=0.3)


def test_a_name_that_was_once_free_still_works_but_is_not_taken_for_robust(caplog):
    own = {"name": "f-ts-robust", "base": "f-ts", "alpha": 0.001}
    fairbandit.load_study("job-ads").simulate([own], trials=1, rounds=5)
    assert "'f-ts-robust' is not robust" in caplog.text

"""What the rules promise, on logs that are built to tempt the search into breaking it."""

import numpy as np
import pandas as pd

from fairbandit import FairbanditError
from known_campaigns import Campaign, study_of


def lookalike_offers(seed, rows=16_000, offers=40):
    """Under every offer, group a gets 0.3 more than b. The offers differ only by noise."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], rows)
    reward = 1 * (rng.random(rows) < 0.35 + 0.3 * (group == "a"))
    return pd.DataFrame(
        {"group": group, "offer": rng.integers(offers, size=rows), "bought": reward}
    )


def is_certified(study, tau):
    try:
        return study.recommend(tau).certified
    except FairbanditError:  # No fair rules were found.
        return False


def test_rules_are_not_certified_on_the_rows_that_chose_them():
    """Some of 40 unfair offers look fair on any one half of the log, but not on the other."""
    keys = {"users": "group", "control": None, "recommend": {"depth": 0}}
    studies = [study_of(lookalike_offers(seed), seed=seed, **keys) for seed in range(8)]
    assert sum(is_certified(study, 0.299) for study in studies) <= 1
    assert is_certified(studies[0], 0.6)


def test_a_tree_is_valued_on_rows_that_did_not_choose_it():
    """No offer does anything, though among so many features some tree always seems to gain."""
    rng = np.random.default_rng(0)
    noise = {f"x{at}": rng.normal(size=3000) for at in range(12)}
    logs = (Campaign({"mail": lambda u: 0}).log(3000, seed).assign(**noise) for seed in range(4))
    studies = [study_of(log, users=["group", *noise]) for log in logs]
    assert all(study.recommend().features == () for study in studies)
    # On the rows that chose them, the trees gain about 0.015.
    assert np.mean([study._stages.learner.best.personal_gain.value for study in studies]) < 0.005


def test_a_budget_allows_for_new_users_differing_from_the_logs():
    """Mail for members only. In a small log their share is often too low, by chance."""
    campaign = Campaign({"mail": lambda u: 0.8 * u.member - 0.2})
    keys = {"users": ["group", "member"], "recommend": {"cost": 0.1, "budget": 0.03, "depth": 1}}
    for seed in range(6):
        rules = campaign.study(800, seed, **keys).recommend()
        assert rules.features == ("member",)
        assert 0.1 * campaign.chances(rules)[:, 1].mean() <= 0.03

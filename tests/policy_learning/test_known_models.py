"""Rules from logs of known campaigns: their value, intervals, budgets and certificates."""

import numpy as np
import pandas as pd
import pytest

from fairbandit import FairbanditError, Rules
from fairbandit.paths import WORKFLOW
from known_campaigns import (
    MAIL_COSTS,
    ONE_GROUP,
    YOUNG_MEMBERS,
    Campaign,
    learned_rules,
    personalises,
    study_of,
)

STARBUCKS = WORKFLOW.parent / "shared" / "data" / "experiments" / "starbucks.csv"
FEW = ["group", "member"]
PAID = {"cost": MAIL_COSTS}
# In each, the best arm for every user is a tree of depth 2.
TREES = {
    "two features": YOUNG_MEMBERS,
    "neither alone": Campaign({"mail": lambda u: 0.3 * ((u.noise > 0) ^ (u.member == 1))}),
    "a band": Campaign({"mail": lambda u: 0.3 * ((u.age > 30) & (u.age <= 55))}),
    "a set of labels": Campaign({"mail": lambda u: 0.3 * u.region.isin(list("NSX"))}),
    "uneven logging": Campaign(
        {"mail": lambda u: 0.3 * (u.age <= 37)},
        base=lambda u: 0.1 + 0.4 * u.member,
        mailed=lambda u: 0.2 + 0.6 * u.member,
    ),
}
NO_DIFFERENCE = {
    "no effect": Campaign({"mail": lambda u: 0, "call": lambda u: 0}),
    "the same effect": Campaign({"mail": lambda u: 0.03}),
    "rare rewards": Campaign({"mail": lambda u: 0}, base=lambda u: 0.02),
}


@pytest.mark.parametrize("name", TREES)
def test_the_rules_come_within_5_percent_of_the_best_trees_gain(name):
    campaign, cost = TREES[name], np.array([0, 0.1])
    rules = campaign.study(20_000, recommend=PAID).recommend()
    net = campaign.true_means - cost
    single, best = net.mean(axis=0).max(), net.max(axis=1).mean()
    assert campaign.value(rules, cost) - single >= 0.95 * (best - single)


def test_the_rules_read_as_sentences_with_no_leaf_to_spare():
    first, last = str(YOUNG_MEMBERS.study(20_000, recommend=PAID).recommend()).splitlines()
    assert first.startswith(
        "If age ≤ 37 and member = 1, send offer = mail: 16% of users, a gain of"
    )
    assert last == "Send offer = none to everyone else: 84% of users."


def test_each_of_three_arms_goes_to_its_own_users():
    campaign = Campaign(
        {"mail": lambda u: 0.25 * (u.age <= 40) - 0.1, "call": lambda u: 0.25 * (u.age > 60) - 0.1}
    )
    rules = campaign.study(30_000).recommend()
    ages = pd.DataFrame({"age": [20, 38, 43, 58, 63, 79]})
    assert list(rules.apply(ages).arm_offer) == ["mail", "mail", "none", "none", "call", "call"]


@pytest.mark.slow
def test_depth_limits_the_questions_and_more_depth_finds_more():
    campaign = Campaign({"mail": lambda u: 0.5 * ((u.age <= 55) & (u.member == 1) & (u.noise > 0))})
    log = campaign.log(20_000, 0)
    found = [study_of(log, recommend=PAID | {"depth": depth}).recommend() for depth in range(4)]
    assert [len(rules.features) for rules in found] == [0, 1, 2, 3]


def test_the_rules_do_not_depend_on_the_unit_of_the_reward():
    log = YOUNG_MEMBERS.log(8000, 0)
    plain = study_of(log, recommend=PAID).recommend().document
    costly = {"cost": '100 * (offer == "mail")', "worth": 1000}
    scaled = study_of(log, recommend=costly).recommend().document
    assert [r.when for r in scaled.trees[0].rules] == [r.when for r in plain.trees[0].rules]
    assert scaled.value.low == pytest.approx(1000 * plain.value.low)


def test_a_harm_has_a_negative_worth():
    harmful = Campaign({"mail": lambda u: 0.3 * (u.member == 1) - 0.15})
    rules = harmful.study(8000, recommend={"worth": -1}).recommend()
    assert list(rules.apply(pd.DataFrame({"member": [0, 1]})).arm_offer) == ["mail", "none"]


def test_an_arm_is_not_recommended_for_users_who_never_got_it():
    campaign = Campaign({"mail": lambda u: 0.3}, mailed=lambda u: 0.5 * u.member)
    rules = campaign.study(8000).recommend()
    assert list(rules.apply(pd.DataFrame({"member": [0, 1]})).arm_offer) == ["none", "mail"]


def test_blind_rules_leave_the_group_out_at_the_price_that_was_named():
    log, keys = ONE_GROUP.log(20_000, 0), {"cost": '0.2 * (offer == "mail")'}
    seeing, blind = (study_of(log, recommend=keys | {"blind": blind}) for blind in (False, True))
    assert learned_rules(seeing).sensitive_read == seeing.recommend().features == ("group",)
    assert "group" not in blind.recommend().features
    price = learned_rules(seeing).blind_price
    assert price.low < 0.05 < price.high
    assert price.low > 0


def test_a_budget_goes_to_those_who_gain_most():
    campaign = Campaign({"mail": lambda u: 0.15 + 0.25 * u.member})
    rules = campaign.study(20_000, recommend=PAID | {"budget": 0.03}).recommend()
    mailed = campaign.chances(rules)[:, 1]
    assert 0.28 < mailed.mean() <= 0.3
    assert mailed[campaign.population.member == 0].max() == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"recommend": {"budget": 1}}, "needs a `cost`"),
        ({"recommend": {"cost": "1 + 0 * (offer == 'mail')", "budget": 0.5}}, "cheapest arm"),
        ({"recommend": {"cost": "0.1 * (ofer == 'mail')"}}, "Did you mean 'offer'"),
        ({"recommend": {"cost": "0.1 * (offer == mail)"}}, "Put a label in quotes"),
        ({"recommend": {"cost": "1 / (offer == 'mail')"}}, "no finite number for offer = none"),
        ({"recommend": {"cost": 0.1}, "control": None}, "every arm would cost the same"),
        ({"recommend": {"worth": 0}}, "worth"),
        ({"recommend": {"depth": 9}}, "depth"),
    ],
)
def test_terms_that_make_no_sense_are_refused(keys, said):
    with pytest.raises(FairbanditError, match=said):
        ONE_GROUP.study(200, **keys).recommend()


def test_a_bare_cost_is_that_of_every_arm_but_the_control():
    log = YOUNG_MEMBERS.log(4000, 0)
    bare, written = (study_of(log, recommend={"cost": c}).recommend() for c in (0.1, MAIL_COSTS))
    assert bare == written


def test_fair_rules_hold_back_from_the_group_that_gains_more():
    """Group a gains 0.3 and b 0.1. Within 0.1, all of b and two thirds of a can be mailed."""
    study = ONE_GROUP.study(60_000, thresholds=[0.1, 0.3])
    rules, (tight, loose) = study.recommend(0.1), learned_rules(study).fair
    assert rules.certified
    assert ONE_GROUP.gap(rules) <= 0.1
    assert ONE_GROUP.value(rules) - 0.25 > 0.85 * 0.15
    assert rules.document == tight.document
    a, b = tight.groups
    assert a.change.high < 0
    assert b.change.low <= 0 <= b.change.high
    assert tight.price.low < 0.45 - ONE_GROUP.value(rules) < tight.price.high
    assert (loose.status, loose.is_recommended, loose.price.high) == ("certified", True, 0)


def test_at_a_threshold_of_zero_only_the_control_is_fair():
    (fair,) = learned_rules(ONE_GROUP.study(4000, thresholds=[0])).fair
    assert (fair.status, fair.helps_nobody) == ("certified", True)


def test_no_fair_rules_is_an_answer():
    campaign = Campaign({"mail": lambda u: 0.02}, base=lambda u: 0.2 + 0.3 * (u.group == "a"))
    study = campaign.study(8000, control=None, thresholds=[0.05])
    assert learned_rules(study).fair[0].status == "none found"
    with pytest.raises(FairbanditError, match="no fair rules were found"):
        study.recommend(0.05)


def test_rules_that_only_look_fair_are_not_certified():
    rules = Campaign({"mail": lambda u: 0.1}).study(1000, control=None).recommend(0.06)
    assert not rules.certified
    assert "Not certified" in str(rules)


def test_a_tiny_combination_is_named_or_else_treated_fairly():
    def rules_for(uplift):
        log = Campaign({"mail": uplift}, base=lambda u: 0.05).log(8000, 0)
        rare = (log.group == "a") & (log.member == 1)
        log = log[~rare | (rare.cumsum() <= 90)]
        study = study_of(log, sensitive=["group", "member"], recommend={"depth": 0})
        return study.recommend(0.3)

    alike = rules_for(lambda u: 0.85)
    assert alike.certified
    assert "leaves out 'a & 1'" in str(alike)
    apart = rules_for(lambda u: 0.85 * ((u.group == "b") | (u.member == 0)))
    assert "leaves out" not in str(apart)
    assert 0.85 * ONE_GROUP.chances(apart)[:, 1].mean() <= 0.3


def test_a_single_cluster_is_refused():
    with pytest.raises(FairbanditError, match="single cluster"):
        study_of(ONE_GROUP.log(500, 0).assign(shop=1), cluster="shop").recommend(0.05)


def test_nothing_is_certified_on_propensities_that_the_log_contradicts():
    campaign = Campaign({"mail": lambda u: 0.1}, mailed=lambda u: 0.8)
    log = campaign.log(8000, 0).assign(p=0.8)
    assert study_of(log).recommend(0.5).certified
    assert not study_of(log, propensity="p").recommend(0.5).certified


@pytest.mark.slow
@pytest.mark.parametrize("name", NO_DIFFERENCE)
def test_with_no_real_difference_the_rules_seldom_personalise(name):
    campaign = NO_DIFFERENCE[name]
    found = [campaign.study(2000, seed).recommend() for seed in range(60)]
    assert sum(map(personalises, found)) <= 3
    values = [(rules.document.value, campaign.value(rules)) for rules in found]
    assert sum(value.low <= truth <= value.high for value, truth in values) >= 54


@pytest.mark.slow
def test_intervals_cover_the_true_value_and_budgets_are_kept():
    covered = kept = 0
    for seed in range(60):
        rules = YOUNG_MEMBERS.study(
            3000, seed, users=[*FEW, "age"], recommend=PAID | {"budget": 0.012}
        ).recommend()
        value = rules.document.value
        covered += value.low <= YOUNG_MEMBERS.value(rules, np.array([0, 0.1])) <= value.high
        kept += 0.1 * YOUNG_MEMBERS.chances(rules)[:, 1].mean() <= 0.012
    assert covered >= 54
    assert kept >= 57


@pytest.mark.slow
@pytest.mark.parametrize("control", ["none", None])
def test_certified_rules_are_seldom_unfair(control):
    studies = (ONE_GROUP.study(4000, seed, control=control, users=FEW) for seed in range(60))
    found = (study._stages.learner.fair(0.12) for study in studies)
    certified = [Rules(fair.document) for fair in found if fair.status == "certified"]
    assert len(certified) >= 45
    assert sum(ONE_GROUP.gap(rules, bool(control)) > 0.12 for rules in certified) <= 3


@pytest.mark.slow
@pytest.mark.skipif(not STARBUCKS.is_file(), reason="../shared/data has no starbucks.csv")
def test_starbucks_rules_stay_as_rows_and_seeds_change():
    log, same = pd.read_csv(STARBUCKS), 0
    keys = {"users": [f"V{i}" for i in range(1, 8)], "sensitive": "V7", "arms": "Promotion"}
    keys |= {"reward": "purchase", "control": "No", "recommend": {"worth": 10, "cost": 0.15}}
    for seed in range(10):
        rules = study_of(log.sample(frac=0.9, random_state=seed), seed=seed, **keys).recommend()
        same += str(rules).startswith("If V4 = 2 and V5 is not 2, send Promotion = Yes: 43%")
    assert same >= 9

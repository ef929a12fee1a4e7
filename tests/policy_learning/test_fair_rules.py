"""Fair rules under each criterion, what they admit to, and what they will not offer."""

import html

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.report.log.rule_rows import fair_rows
from known_campaigns import ONE_GROUP, Campaign, learned_rules, study_of

FEW = ["group", "member"]
# Mail lifts b, who are behind: from 0.1 to 0.3, while a goes from 0.4 to 0.45.
CATCHING_UP = Campaign(
    {"mail": lambda u: np.where(u.group == "a", 0.05, 0.2)},
    base=lambda u: np.where(u.group == "a", 0.4, 0.1),
)


def mailed(campaign, rules):
    """The share of a, and of b, who get mail."""
    share = pd.Series(campaign.chances(rules)[:, 1])
    return share.groupby(campaign.population.group).mean().to_numpy()


def test_rules_that_level_down_say_so_first_wherever_they_are_shown(tmp_path, caplog):
    study = CATCHING_UP.study(20_000, users=FEW, thresholds=[0.04])
    study.recommend(0.04).save(tmp_path / "rules.json")
    rules = fairbandit.load_rules(tmp_path / "rules.json")
    rules.apply(CATCHING_UP.population[:200])
    table = pd.DataFrame(fair_rows(learned_rules(study)))
    assert rules.certified
    for text in str(rules), repr(rules), rules._repr_html_(), table.rules[0], caplog.text:
        assert 0 <= text.index("level down") < (text + "Send").index("Send")
        for words in "widen the gap in outcome", "criterion", "recommend.no_harm":
            assert words in text
    truth = [0.4, 0.1] + [0.05, 0.2] * mailed(CATCHING_UP, rules)
    assert ((table.outcome_low < truth) & (truth < table.outcome_high)).all()
    assert table.outcome_gap[0] == pytest.approx(table.outcome[0] - table.outcome[1])


def test_the_table_has_each_policy_on_the_same_rows():
    learned = learned_rules(CATCHING_UP.study(20_000, users=FEW, thresholds=[0.04]))
    truths = [0.425, 0.2], [0.4, 0.1], [0.45, 0.3]
    for row, truth in zip(
        (learned.logged, learned.nobody, learned.recommended), truths, strict=True
    ):
        assert [found.value for found in row.outcomes.values()] == pytest.approx(truth, abs=0.03)
    (fair,) = learned.fair
    lost = learned.recommended.value.value - fair.performance.value.value
    assert fair.price.value == pytest.approx(lost, abs=1e-3)


def test_no_harm_forbids_taking_from_the_group_that_is_behind():
    study = CATCHING_UP.study(20_000, users=FEW, recommend={"no_harm": True})
    with pytest.raises(FairbanditError, match="take nothing from the group that is worst off"):
        study.recommend(0.04)
    assert study.recommend(0.25).certified


def test_no_harm_still_lets_rules_hold_back_from_the_group_that_is_ahead():
    rules = ONE_GROUP.study(20_000, users=FEW, recommend={"no_harm": True}).recommend(0.1)
    a, b = mailed(ONE_GROUP, rules)
    assert rules.certified and ONE_GROUP.gap(rules) <= 0.1
    assert b == 1 and 0.3 < a < 0.7


def test_no_harm_holds_against_the_rules_from_all_rows_and_not_only_those_from_half():
    """Mail barely pays, so one half of a log may send none where the whole log mails everyone."""
    campaign = Campaign(
        {"mail": lambda u: np.where(u.group == "a", -0.14, 0.15)},
        lambda u: 0.1 + 0.6 * (u.group == "a"),
    )
    keys = {"users": "group", "recommend": {"no_harm": True, "depth": 0}}
    studies = [campaign.study(2000, seed, **keys) for seed in range(10)]
    mailing = [study for study in studies if mailed(campaign, study.recommend())[1] == 1]
    assert len(mailing) > 3
    for study in mailing:
        with pytest.raises(FairbanditError, match="worst off"):
            study.recommend(0.05)


def test_under_outcome_the_offer_goes_to_the_group_that_is_behind():
    rules = CATCHING_UP.study(40_000, users=FEW, criterion="outcome").recommend(0.15)
    a, b = mailed(CATCHING_UP, rules)
    assert rules.certified and "groups' outcomes" in str(rules)
    assert CATCHING_UP.gap(rules, control=False) <= 0.15
    assert b > 0.95 and a < b


def test_under_allocation_the_groups_get_the_offer_about_as_often():
    """Mail helps members, of whom a has more. The fairest rules also mail some others of b."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"group": rng.choice(["a", "b"], 20_000), "offer": ["mail", "none"] * 10_000}
    )
    members = np.where(log.group == "a", 0.7, 0.3)
    log["member"] = 1 * (rng.random(20_000) < members)
    log["bought"] = 1 * (
        rng.random(20_000) < 0.3 + (log.offer == "mail") * (0.5 * log.member - 0.1)
    )
    rules = study_of(log, users=FEW, criterion="allocation").recommend(0.1)
    kinds = pd.DataFrame({"group": list("aabb"), "member": [1, 0, 1, 0]})
    given = rules.action_probabilities(kinds)["mail"].to_numpy()
    assert rules.certified and abs(given @ [0.7, 0.3, -0.3, -0.7]) <= 0.1
    assert given[0] == given[2] == 1 and given[1] == 0
    assert rules.apply(log, explore=0.2).attrs["certified"]


def test_under_allocation_an_arm_that_nobody_gets_earns_no_certificate():
    campaign = Campaign(
        {"call": lambda u: -0.15, "mail": lambda u: np.where(u.group == "a", 0.3, -0.15)}
    )
    rules = campaign.study(6000, users=FEW, criterion="allocation").recommend(0.1)
    shares = pd.DataFrame(campaign.chances(rules)).groupby(campaign.population.group).mean()
    assert rules.certified
    assert abs(shares.loc["a"] - shares.loc["b"]).max() == pytest.approx(0.1, abs=0.005)


def test_rules_that_miss_the_minimum_ratio_are_not_certified(tmp_path, caplog):
    """Mail adds the same to both groups, and leaves b with 0.2 against a's 0.5."""
    campaign = Campaign({"mail": lambda u: 0.1}, CATCHING_UP.base)
    study = campaign.study(8000, users=FEW, thresholds=[0.15], min_ratio=0.8)
    study.recommend(0.15).save(tmp_path / "rules.json")
    rules = fairbandit.load_rules(tmp_path / "rules.json")
    lowest, (row, _) = rules.document.fairness.ratio.lowest, fair_rows(learned_rules(study))
    assert lowest.group == "group = b" and lowest.ratio.low < 0.4 < lowest.ratio.high
    assert not rules.certified and not rules.apply(campaign.population[:9]).attrs["certified"]
    assert (row["status"], row["ratio_verdict"]) == ("not certified", "unfair")
    for text in str(rules), row["rules"], caplog.text:
        assert "These rules fail the `min_ratio` of 0.8" in text
    assert campaign.study(8000, users=FEW, min_ratio=0.3).recommend(0.15).certified


def test_a_certificate_carries_the_doubts_about_its_log(caplog):
    users = ONE_GROUP.log(400, 0).rename_axis("user_id").reset_index()
    log = users.loc[users.index.repeat(np.arange(400) % 20 + 10)]
    study = study_of(log, users=FEW)
    rules = study.recommend(0.5)
    rules.apply(users)
    for text in str(rules), caplog.text:
        assert "The certificate is in doubt: rows with the same 'user_id'" in text
    assert "`cluster: user_id`" in study.evaluate(rules).attrs["warnings"][0]
    assert "doubt" not in str(study_of(log, users=FEW, cluster="user_id").recommend(0.5))


def test_a_few_blank_groups_do_not_take_the_offer_from_everyone():
    log = Campaign({"mail": lambda u: 0.1}).log(8000, 0)
    log.loc[:5, "group"] = None
    rules = study_of(log, users=FEW).recommend(0.15)
    assert rules.certified and str(rules).startswith("Send offer = mail to everyone")
    assert "leaves out 'group = (missing)'" in str(rules)
    # A group that has a name is never left out, but the rules say that it holds them back.
    named = study_of(log.fillna("c"), users=FEW).recommend(0.15)
    assert "too few rows to judge group = c (6 rows)" in str(named).splitlines()[0]


def test_the_gap_of_the_recommended_rules_is_theirs_and_not_their_rivals():
    """Two arms earn the same, so the folds disagree, but they favour opposite groups."""
    campaign = Campaign(
        {"mail": lambda u: 0.3 * (u.group == "a"), "call": lambda u: 0.3 * (u.group == "b")}
    )
    for seed in range(4):
        study = campaign.study(4000, seed, users=FEW, thresholds=[0.1], recommend={"depth": 0})
        learned = learned_rules(study)
        assert learned.gap.low < 0.3 < learned.gap.high
        assert learned.fair[0].document.fairness.rows_needed is None


def test_too_few_rows_are_not_called_the_price_of_fairness():
    campaign = Campaign({"mail": lambda u: 0.15})
    rules = campaign.study(3000, users=FEW).recommend(0.05)
    assert str(rules).startswith("The recommended rules look fair, but this log is too small")
    # The gap's variance is 4 × 4 × 0.215 / (rows / 2), and 80% power takes 2.8 standard errors.
    rows = rules.document.fairness.rows_needed
    assert rows == pytest.approx(32 * 0.215 * (2.8 / 0.05) ** 2, rel=0.25)
    assert f"About {rows:,} rows" in str(rules)
    enough = campaign.study(2 * rows, users=FEW).recommend(0.05)
    assert str(enough).startswith("Send offer = mail to everyone")


def test_fair_rules_are_never_estimated_to_be_worth_less_than_the_control():
    """In a small trial of schools with no effect, half of the log often favours the offer."""
    offered = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        school = np.arange(1200) % 40
        log = pd.DataFrame(
            {name: rng.choice(["a", "b"], 1200) for name in FEW} | {"school": school}
        )
        log["offer"] = np.where(school % 2, "mail", "none")
        log["bought"] = rng.normal(size=40)[school] + rng.normal(size=1200)
        learned = learned_rules(study_of(log, users=FEW, cluster="school", thresholds=[1]))
        (fair,) = learned.fair
        assert fair.performance.value.value >= learned.nobody.value.value - 1e-9
        assert not fair.document.predicates
        offered += not fair.helps_nobody
    assert offered


@pytest.mark.parametrize("seed", range(2))
def test_certified_rules_keep_an_arm_from_users_who_never_got_it(seed):
    def withheld(users):
        return (users.group == "b") & (users.age > 72)

    campaign = Campaign({"mail": lambda u: 0.15}, mailed=lambda u: 0.5 * ~withheld(u))
    rules = campaign.study(10_000, seed, users=["group", "age"]).recommend(0.1)
    share = campaign.chances(rules)[:, 1]
    assert rules.certified and share.mean() > 0.5
    assert share[withheld(campaign.population)].max() == 0


def test_rows_with_a_count_give_the_full_logs_rules():
    log = ONE_GROUP.log(8000, 0)[[*FEW, "offer", "bought"]]
    summed = study_of(log.value_counts().reset_index(), users=FEW, count="count")
    for tau in None, 0.1:
        assert summed.recommend(tau) == study_of(log, users=FEW).recommend(tau)


def test_a_notebook_shows_labels_as_text():
    log = ONE_GROUP.log(2000, 0).replace({"offer": {"mail": (label := "<b>mail</b>")}})
    shown = study_of(log).recommend()._repr_html_()
    assert "<table>" in shown and html.escape(label) in shown and label not in shown

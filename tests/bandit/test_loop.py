"""A policy in batches: true propensities, late outcomes, nothing learned twice and nothing lost."""

import fcntl
import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from benchmarks.batches import TAU, fair_regret, gap, late_loop, users_of, with_outcomes

import fairbandit
from fairbandit import FairbanditError, load_policy
from fairbandit.bandit.bayes import Refitter
from fairbandit.catalogue import BUILT_IN
from fairbandit.cli import main
from fairbandit.deployment.policy import updating
from fairbandit.paths import WORKFLOW

ARMS = ["arm_wording", "arm_channel"]


@pytest.fixture(scope="module")
def study():
    return fairbandit.load_study("job-ads")


def outcomes(count, seed=0):
    rng = np.random.default_rng(seed)
    arms = {"arm_wording": rng.integers(5, size=count), "arm_channel": rng.integers(3, size=count)}
    return with_outcomes(
        rng, users_of(rng, count).assign(id=np.arange(count) + 10**6 * seed, **arms)
    )


@pytest.fixture
def saved(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study.policy("f-ts", tau=TAU).save("p")
    return Path("p")


def rounds():
    return load_policy("p")._facts().rounds


def update(frame, *options, **form):
    frame.to_csv("o.csv", index=False, **form)
    assert main(["update", "p", "o.csv", *options]) == 0
    return rounds()


@pytest.mark.parametrize("name", [*BUILT_IN, "f-ucb-mixed-robust"])
def test_propensities_are_the_frequencies_of_assign_and_of_select(study, name):
    policy, user = study.policy(name, tau=TAU), {"male": 1, "senior": 0}
    policy.learn(outcomes(40))
    users = pd.DataFrame([user] * 20_000)
    chance = policy.action_probabilities(users[:1]).iloc[0]
    given = policy.assign(users)
    assert np.allclose(given.propensity, chance[pd.MultiIndex.from_frame(given[ARMS])])
    assert chance.sub(given.value_counts(ARMS, normalize=True), fill_value=0).abs().max() < 0.015
    choices = [policy.select(user) for _ in range(400)]
    chosen = pd.DataFrame(choice.arm for choice in choices).add_prefix("arm_")
    assert chance.sub(chosen.value_counts(normalize=True), fill_value=0).abs().max() < 0.09
    alone = {tuple(c.arm.values()): c.certified and c.arm_bound <= TAU + 1e-9 for c in choices}
    for arm, certified in given.groupby(ARMS).certified.all().items():
        assert alone.get(arm, certified) == certified


def test_propensities_are_the_frequencies_of_draws_by_id(study):
    policy = study.policy("f-ts", tau=TAU)
    users = pd.DataFrame({"male": 1, "senior": 0, "id": range(40_000)})
    arms = policy.assign(users, id="id", explore=0.5).groupby(ARMS).propensity
    assert len(arms) == 15 and (arms.size() / len(users) - arms.first()).abs().max() < 0.007


def test_exploring_certifies_no_unfair_arm(study):
    users = users_of(np.random.default_rng(0), 5000)
    rows = users.join(study.policy("f-ts", tau=TAU).assign(users, explore=0.3))
    assert (rows.certified == (gap(rows) <= TAU)).all()
    assert np.allclose(rows.propensity[~rows.certified], 0.3 / 15)
    assert (~rows.certified).mean() == pytest.approx(0.3 * 9 / 15, abs=0.02)


def test_draws_differ_by_batch_and_by_seed_and_leave_the_policy_alone(saved, caplog):
    policy, users = load_policy(saved), pd.DataFrame({"male": 1, "senior": 0, "id": range(200)})
    first = policy.assign(users)
    assert not first.equals(policy.assign(users))
    assert not first.equals(load_policy(saved).assign(users))
    assert first.equals(policy.assign(users, seed=first.attrs["seed"]))
    assert not policy.assign(users, seed=0).equals(policy.assign(users, seed=1))
    tomorrow = users.assign(id=users.id + 200)
    assert not policy.assign(users, id="id").equals(policy.assign(tomorrow, id="id"))
    assert policy.assign(users, id="id")[50:].equals(policy.assign(users[50:], id="id"))
    user = users.iloc[0]
    assert policy.select(user) == load_policy(saved).select(user) == load_policy(saved).select(user)
    assert "without a seed" in caplog.text
    assert len({str(load_policy(saved, seed=n).select(user).arm) for n in range(12)}) > 2


def test_a_policy_with_a_seed_repeats_its_sequence_of_batches(saved):
    users = pd.DataFrame({"male": [1] * 200, "senior": 0})
    one, other = load_policy(saved, seed=1), load_policy(saved, seed=1)
    first, second = one.assign(users), one.assign(users)
    assert first.equals(other.assign(users)) and second.equals(other.assign(users))
    assert not first.equals(second) and not first.equals(load_policy(saved, seed=2).assign(users))


def test_two_nights_with_the_same_table_draw_independently(saved, capsys):
    def night(*options):
        assert main(["apply", "p", "users.csv", "-o", "a.csv", *options]) == 0
        return pd.read_csv("a.csv")

    pd.DataFrame({"male": [1] * 4000, "senior": 0}).to_csv("users.csv", index=False)
    before, first = saved.read_bytes(), night()
    seed = re.search(r"--seed (\d+)", capsys.readouterr().out)[1]
    alike = (first[ARMS] == night()[ARMS]).all(axis=1).mean()
    assert alike == pytest.approx(first.propensity.mean(), abs=0.04)  # Six standard errors.
    assert night("--seed", seed).equals(first) and saved.read_bytes() == before


def test_assigning_ids_that_were_learned_is_reported(saved, caplog):
    policy, rows = load_policy(saved), outcomes(30)
    policy.learn(rows[:12], id="id")
    policy.assign(rows[12:], id="id")
    assert not caplog.text
    policy.assign(rows, id="id")
    assert "already learned an outcome for the id of 12 rows" in caplog.text


def test_probabilities_follow_what_was_learned_since_the_last_batch(saved):
    policy, users = load_policy(saved), outcomes(20)
    policy.assign(users)
    policy.learn(outcomes(500))
    policy.save(saved)
    assert policy.action_probabilities(users).equals(load_policy(saved).action_probabilities(users))


@pytest.mark.parametrize("name", ["f-ts-robust", "linucb", "f-ts-bayes"])
def test_learning_a_batch_is_updating_with_each_row(study, name):
    rows, one, other = outcomes(800), study.policy(name, tau=TAU), study.policy(name, tau=TAU)
    one.learn(rows)
    for row in rows.to_dict("records"):
        arm = {"wording": row["arm_wording"], "channel": row["arm_channel"]}
        other.update(row, arm, row["reward"], {"appeal": row["appeal"]})
    users = rows[:20].to_dict("records")
    assert [one.select(user) for user in users] == [other.select(user) for user in users]


def test_a_file_is_learned_once_in_any_form(saved):
    rows = outcomes(300)
    assert update(rows.assign(reward=rows.reward.where(rows.id % 3 == 0))) == 100
    assert update(rows) == update(rows) == update(rows.round(9), sep=";", decimal=",") == 300
    assert update(rows[::-1], encoding="utf-16", sep="\t") == update(rows, "--id", "id") == 300
    rows.to_parquet("o.parquet")
    rows.to_excel("o.xlsx")
    assert main(["update", "p", "o.parquet"]) == main(["update", "p", "o.xlsx"]) == 0
    assert update(pd.concat([rows, outcomes(50, 1)])) == 350
    assert update(rows[:1].assign(id=-1)) == update(rows[:1].assign(id=-1)) == 351
    assert update(rows[:1].assign(id=-2)) == 352


def test_an_id_is_learned_once_however_it_is_written(saved, capsys):
    rows = outcomes(100).eval("id = id + 1")
    assert update(pd.concat([rows[40:], rows[50:60]]), "--id", "id") == 60
    assert update(rows[20:].astype({"id": float}), "--id", "id") == 80
    assert update(rows.assign(id=rows.id.map("{:05}".format), reward=0.5), "--id", "id") == 100
    rows.assign(id="1.23457E+15").to_csv("o.csv")
    assert main(["update", "p", "o.csv", "--id", "id"]) == 2
    assert "rounded" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cell", [("reward", "high"), ("reward", 830), ("arm_wording", 7), ("appeal", ""), ("id", "")]
)
def test_a_bad_row_changes_nothing(saved, cell, capsys):
    rows, before = outcomes(50).astype(object), saved.read_bytes()
    rows.loc[30, cell[0]] = cell[1]
    rows.to_csv("o.csv", index=False)
    assert main(["update", "p", "o.csv", "--id", "id"]) == 2
    assert "line 32" in capsys.readouterr().err
    assert saved.read_bytes() == before


def test_ids_are_remembered_through_later_updates(saved):
    for seed in range(3):
        update(outcomes(50, seed), "--id", "id")
    assert update(outcomes(50)[10:30], "--id", "id") == 150


def test_new_decisions_that_look_like_an_earlier_file_are_learned(saved, caplog):
    rows = outcomes(100)
    assert update(rows, "--id", "id") == 100
    assert update(rows.eval("id = id + 100"), "--id", "id") == 200
    assert update(rows.assign(reward=rows.reward.to_numpy()[::-1])) == 300
    assert "same users and arms" in caplog.text


def test_overlaps_that_no_id_can_catch_are_spoken_of(saved, capsys, caplog):
    rows = outcomes(200)
    assert update(rows[:100]) == 100 and "twice" not in capsys.readouterr().out
    assert update(rows[50:150]) == 200 and "learned twice" in capsys.readouterr().out
    assert update(rows[100:], "--id", "id") == 300 and "learned twice" in caplog.text
    caplog.clear()
    assert update(outcomes(50, 1), "--id", "id") == 350
    assert "twice" not in caplog.text + capsys.readouterr().out


def test_a_batch_is_refitted_once_however_many_refits_fall_due(study, monkeypatch):
    policy, refit, clocks = study.policy("f-ts-bayes", tau=TAU), Refitter.refit, []
    monkeypatch.setattr(
        Refitter, "refit", lambda self, state: (clocks.append(state.clock[0]), refit(self, state))
    )
    start = policy._state.clock[0]
    policy.learn(outcomes(1500))  # They are due after 250, 750 and 1,500 rounds.
    assert clocks == [start + 1500]


def test_with_many_kinds_of_user_a_propensity_is_true_and_needs_no_other_user():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({name: rng.choice(list("abcdefg"), 5000) for name in "xyz"})
    sales = rng.random(5000) < 0.3 * (users > "c").sum(axis=1)
    log = users.assign(offer=rng.choice(["none", "mail"], 5000), reward=1 * sales)
    keys = {"users": list("xyz"), "sensitive": "x", "arms": "offer", "reward": "reward"}
    study = fairbandit.load_study(keys | {"log": log})
    together = study.policy("d-ts").action_probabilities(users)
    assert len(together.drop_duplicates()) > 10  # Each kind has an estimate of its own.
    for at in range(3):
        policy = study.policy("d-ts")
        chance = policy.action_probabilities(users[at : at + 1]).iloc[0]
        assert chance.equals(together.iloc[at])
        drawn = policy.assign(users.loc[[at] * 20_000]).arm_offer.value_counts(normalize=True)
        assert chance.sub(drawn).abs().max() < 0.012


def test_an_update_through_a_link_teaches_the_policy_that_it_leads_to(saved):
    Path("link").symlink_to(saved)
    outcomes(50).to_csv("o.csv", index=False)
    assert (main(["update", "link", "o.csv"]), rounds(), Path("link").is_symlink()) == (0, 50, True)


def test_an_update_that_waited_locks_the_file_that_took_the_old_ones_place(saved, monkeypatch):
    flock = fcntl.flock

    def after_another_update(file, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        update(outcomes(50))
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", after_another_update)
    with updating(saved), saved.open("rb") as latest, pytest.raises(BlockingIOError):
        flock(latest, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert rounds() == 50


def test_a_folder_is_learned_file_by_file_or_not_at_all(saved):
    Path("nights").mkdir()
    for name, seed in ("a", 0), ("b", 1), ("copy of a", 0):
        outcomes(100, seed).to_csv(f"nights/{name}.csv", index=False)
    assert (main(["update", "p", "nights"]), rounds()) == (0, 200)
    outcomes(100, 2).to_csv("nights/c.csv", index=False)
    outcomes(100, 3).assign(reward="high").to_csv("nights/d.csv", index=False)
    assert (main(["update", "p", "nights"]), rounds()) == (2, 200)
    outcomes(0).to_csv("nights/d.csv", index=False)  # A quiet night holds up no other.
    assert (main(["update", "p", "nights/d.csv"]), rounds()) == (2, 200)
    assert (main(["update", "p", "nights"]), rounds()) == (0, 300)


def test_updates_at_once_take_turns(saved):
    def teach(seed):
        with updating(saved) as policy:
            policy.learn(outcomes(100, seed))

    threads = [threading.Thread(target=teach, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert rounds() == 400


@pytest.mark.slow
def test_processes_that_wait_for_a_killed_update_lose_nothing_and_repeat_nothing(saved):
    for seed in range(2):
        outcomes(100, seed).to_csv(f"{seed}.csv", index=False)
    script = (
        "import pathlib, sys; from fairbandit.deployment.policy import updating\n"
        "with updating(pathlib.Path('p')): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as holder:
        holder.stdout.readline()
        command = [sys.executable, "-m", "fairbandit", "update", "p"]
        waiting = [subprocess.Popen([*command, f"{seed}.csv"]) for seed in (0, 1, 0)]
        with pytest.raises(subprocess.TimeoutExpired):
            waiting[0].wait(8)
        holder.kill()
    assert ([process.wait(300) for process in waiting], rounds()) == ([0, 0, 0], 200)


@pytest.mark.slow
def test_an_update_that_is_killed_as_it_saves_loses_nothing(saved):
    outcomes(100).to_csv("o.csv", index=False)
    script = (
        "import os, numpy; from fairbandit.cli import main\n"
        "numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)\n"
        "main(['update', 'p', 'o.csv'])"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert (rounds(), update(outcomes(100))) == (0, 100)


def test_the_whole_loop_with_outcomes_two_batches_late(study):
    log = late_loop(study.policy("f-ts", tau=TAU), np.random.default_rng(0))
    assert log.certified.all() and (gap(log) <= TAU).all()
    # If the propensities are true, each arm's rows stand for all users when weighted by 1/p.
    first = log[:750].groupby(ARMS).propensity.agg(lambda chance: (1 / chance).sum() / 750)
    assert np.allclose(first, 1, atol=0.3)
    prompt = study.simulate(["f-ts"], trials=5, thresholds=[TAU]).fair_regret.mean()
    assert prompt < fair_regret(log) < prompt + 75  # The first 750 users, served blind, cost 62.


def test_a_policy_from_a_log_reads_raw_columns():
    rng, size = np.random.default_rng(0), 4000
    levels = {"sex": ["f", "m"], "offer": ["none", "mail"], "age": range(18, 80)}
    log = pd.DataFrame({name: rng.choice(values, size) for name, values in levels.items()})
    log["minutes"] = rng.random(size) * 5 + 5 * (log.offer == "mail")
    log["sale"] = np.where(rng.random(size) < 0.003 * log.age + 0.05 * log.minutes, "won", "lost")
    keys = {"users": {"sex": {}, "age": {"cuts": [40]}}, "sensitive": "sex", "arms": "offer"}
    keys |= {"mediators": {"minutes": {"cuts": [6]}}, "reward": {"name": "sale", "success": "won"}}
    policy = fairbandit.load_study({"name": "shop", "log": log, **keys}).policy("f-ts", tau=1)
    users = pd.DataFrame({"sex": ["F", "m", "x"], "age": [25, 70, 30]})
    given = policy.assign(users, seed=0)
    assert given.certified.tolist() == [True, True, False]
    rows = users.join(given).assign(minutes=[1.5, 9.0, 2.0], sale=["Won", "lost", "won"])
    with pytest.raises(FairbanditError, match="'wno'"):
        policy.learn(rows.assign(sale="wno"))
    assert policy.learn(rows) == (2, 0, 0, 1)
    binned = users.assign(age=["<=40", ">40", "<=40"])
    assert policy.action_probabilities(binned).equals(policy.action_probabilities(users))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A log in which mail adds 4 to the spend, and a policy started from it."""
    monkeypatch.chdir(tmp_path)
    rng, size = np.random.default_rng(0), 2000
    levels = {"sex": ["f", "m"], "tier": ["x", "y"], "offer": ["none", "mail"], "n": [1, 2]}
    log = pd.DataFrame({name: rng.choice(values, size) for name, values in levels.items()})
    log["spend"] = np.where(rng.random(size) < 0.2 + 0.4 * (log.offer == "mail"), 10, np.nan)
    log.to_csv("log.csv", index=False)
    keys = {"log": "log.csv", "users": ["sex", "tier"], "sensitive": "sex", "arms": ["offer"]}
    keys |= {"reward": {"name": "spend", "blank": 0, "cap": 12}, "count": "n", "allowed": ["tier"]}
    Path("shop.yaml").write_text(json.dumps(keys | {"thresholds": [20]}))
    assert main(["start", "shop.yaml", "--policy", "f-ts", "--tau", "20", "-o", "p"]) == 0
    return log.rename(columns={"offer": "arm_offer"})


def test_outcomes_are_counted_capped_and_filled_as_the_study_says(shop):
    rows = shop[:20].assign(spend=[np.nan, 5000, 3, 9] * 5, n=[3, 1, 0, 2, 4] * 4)
    plain = rows.loc[rows.index.repeat(rows.n)].drop(columns="n")
    one, other = load_policy("p"), load_policy("p")
    assert one.learn(rows).learned == 40
    other.learn(plain.assign(spend=plain.spend.fillna(0).clip(upper=12)))
    assert one.action_probabilities(rows).equals(other.action_probabilities(rows))
    for wrong in (-1, 0.5, np.nan, 1e12):
        with pytest.raises(FairbanditError, match=r"whole number|the limit"):
            one.learn(rows.assign(n=wrong))


def test_tables_that_differ_only_in_their_counts_are_both_learned(shop, caplog):
    rows = shop[:100].assign(spend=[np.nan, *np.linspace(0, 10, 99)], n=2)
    assert update(rows) == 200 and "empty in 1 row, first on" in caplog.text
    caplog.clear()
    assert update(rows) == 200 and not caplog.text
    assert update(rows.assign(n=3)) == 500


def test_the_command_evaluates_a_saved_policy(shop, capsys):
    update(shop)
    assert main(["evaluate", "shop.yaml", "--rules", "p"]) == 0
    value = re.search(r"mean reward of ([\d.]+)", capsys.readouterr().out)[1]
    mailed = shop[shop.arm_offer == "mail"]
    assert float(value) == pytest.approx(np.average(mailed.spend.fillna(0), weights=mailed.n), 0.02)
    fairbandit.load_study("job-ads").policy("f-ts", tau=TAU).save("other")
    assert main(["evaluate", "shop.yaml", "--rules", "other"]) == 2
    assert "the log has no column 'male'" in capsys.readouterr().err


def test_a_policy_of_format_3_remembers_its_conventions_and_what_it_learned(tmp_path, monkeypatch):
    """Never make the file again: users hold others like it."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(WORKFLOW / "tests" / "saved" / "f-ts-bayes-format-3.policy", "p")
    rows, before = format_3_outcomes(), rounds()
    assert update(rows[:60]) == update(rows[60:90][::-1], "--id", "id") == before
    assert update(rows[90:].assign(spend=1e6)) == before + rows.n[90:].sum()


def format_3_outcomes():
    """The sample learned the first 60 as a file, and the next 30 by their ids."""
    at = np.arange(100)
    rows = pd.DataFrame({"id": at, "age": 20 + at % 50, "n": 1 + at % 3})
    rows = rows.assign(
        sex=np.where(at % 2, "f", "m"), arm_offer=np.where(at % 5 < 2, "mail", "none")
    )
    return rows.assign(spend=np.where(at % 7, at / 8, np.nan))


@pytest.mark.parametrize(
    "path", sorted(WORKFLOW.glob("tests/saved/*.policy")), ids=lambda p: p.stem
)
def test_earlier_formats_assign_and_learn(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = load_policy(shutil.copy(path, "p"))
    space, before = policy._beliefs.space, rounds()
    pd.DataFrame(map(space.profile_labels, range(len(space.profiles)))).to_csv("users.csv")
    assert main(["apply", "p", "users.csv", "-o", "a.csv"]) == 0
    mediators = {name: space.variables[name].levels[0] for name in policy.needs}
    rows = pd.read_csv("a.csv").assign(reward=1, **mediators)
    assert update(rows) == update(rows) == before + len(space.profiles)


@pytest.mark.slow
def test_the_how_to_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (WORKFLOW / "docs" / "loop.md").read_text(encoding="utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, {})
        elif language == "yaml":
            Path("audit.yaml").write_text(code)
        elif language == "text":
            assert code in capsys.readouterr().out
        else:
            assert not any(main(shlex.split(line)[1:]) for line in code.splitlines())

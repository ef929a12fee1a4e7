import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.catalogue import BUILT_IN
from fairbandit.config.config import resolve_config
from fairbandit.config.load import load_variants, locate

SMALL = {
    "users": "{sex: [0, 1], age: [0, 1]}",
    "sensitive": "sex",
    "arms": "{ad: [0, 1, 2]}",
    "reward": "{mean: 0.1 * ad + 0.2 * sex, noise: 0.1}",
}


@pytest.fixture
def write(tmp_path):
    """Writes a small study, with these keys changed or, if None, left out."""

    def write(file="small.yaml", base=SMALL, **keys):
        lines = [f"{key}: {text}" for key, text in (base | keys).items() if text is not None]
        (path := tmp_path / file).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines))
        return path

    return write


def spec_of(path, **config):
    return load_variants(path, resolve_config(config).overrides)[0].spec


def mediator(definition):
    return {"mediators": f"{{m: {{values: [0, 1], {definition}}}}}"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trails": 3}, "unknown key 'trails'. Did you mean 'trials'?"),
        ({"reward": "{mean: ad, nosie: 1}"}, "Did you mean 'noise'?"),
        ({"reward": "{mean: 0.1 * add, noise: 1}"}, "Did you mean 'ad'?"),
        ({"reward": "{mean: ad, noise: 1}"}, "at ad = 2 is 2, outside [0, 1]"),
        ({"reward": "{mean: ad / ad, noise: 1}"}, "at ad = 0 is NaN"),
        ({"reward": "{mean: ad / 2, noise: -1}"}, "should not be negative"),
        ({"reward": "{mean: ad, noise: bernoulli, range: [0, 2]}"}, "not a probability"),
        ({"reward": None}, "the key 'reward' is missing"),
        ({"sensitive": "Sex"}, "Did you mean 'sex'?"),
        ({"users": "{sex: [0]}"}, "no other group"),
        ({"users": "{sex: [0, 0]}"}, "repeats a value"),
        ({"users": "{sex: {values: [0, 1], p: {1: ad / 3}}}"}, "'sex' is caused by 'ad'"),
        ({"arms": "{sex: [0, 1]}"}, "'sex' has two roles"),
        ({"thresholds": "[0.1, -0.1]"}, "greater than or equal to 0"),
        ({"thresholds": "[nan]"}, "thresholds"),
        ({"trials": 0}, "trials"),
        ({"rounds": 2.5}, "rounds"),
        ({"policies": "[f-tss]"}, "Did you mean 'f-ts'?"),
        ({"policies": "[{name: [a, b]}]"}, "policies.0"),
        ({"policies": "[ucb, ucb]"}, "listed twice"),
        ({"policies": "[{name: f-ts, warm: true}]"}, "name of a built-in policy"),
        ({"policies": "[{name: f-ts-warm, base: d-ts, warm: true}]"}, "name of a built-in policy"),
        ({"policies": "[{name: x, base: ucb, guard: tight}]"}, "has a guard"),
        ({"policies": "[{name: x, base: f-ucb, joint: true}]"}, "needs calibrated intervals"),
        ({"policies": "[{name: x, base: f-ts, alpha: 1}]"}, "alpha"),
        ({"safe": "[{arm: {ad: 3}}]"}, "safe: 'ad' has no value '3'"),
        ({"safe": "unifrom"}, "should be none, uniform"),
        ({"control": "{add: 0}"}, "Did you mean 'ad'?"),
        ({"ahead": "age"}, "need `learn: true`"),
        ({"log": "a.csv", "network": "a.bif"}, "choose one of"),
        ({"network": "https://example.org/a.bif"}, "is an address, and a study names files"),
        ({"format": 2}, "Upgrade fairbandit"),
        ({"extends": "small.yaml"}, "leads back"),
        ({"extends": "job-adds"}, "Did you mean 'job-ads'?"),
        ({"vary": "{reward.nois: [1]}"}, "Did you mean 'noise'?"),
        ({"vary": "{replicates: [1, 2]}"}, "cannot be varied"),
        ({"vary": "{seed: [1, 2]}", "replicates": 501}, "1,002 variants"),
        ({"trials": "3\ntrials: 4"}, "line 6: not valid YAML: the key 'trials' is repeated"),
        ({"trials": "[3"}, "not valid YAML"),
        (dict.fromkeys(SMALL), "the file is empty"),
        (mediator("p: [0.5, 0.6]"), "do not sum to 1"),
        (mediator("p: {1: 0.6 * ad}"), "at ad = 2 are not all between 0 and 1"),
        (mediator("p: {1: 0.5 * m}"), "cycle: m → m"),
        (mediator("p: [1]"), "has 2 values, but `p` gives 1"),
        (mediator("given: sex, table: [[0, 0.5, 0.5]]"), "no row at sex = 1"),
        (mediator("given: sex, table: [[0, 1, 0], [0, 0, 1]]"), "two rows at sex = 0"),
        (
            mediator("p: [0.5, 0.5]") | {"users": "{sex: {values: [0, 1], p: {1: m}}}"},
            "Add 'm' to `users`",
        ),
        ({"users": {"sex": [0, 1]} | {f"x{i}": [0, 1] for i in range(40)}}, "the limit is 262,144"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_study_is_refused_in_one_line(keys, message, write):
    with pytest.raises(FairbanditError) as refusal:
        fairbandit.load_study(write(**keys)).audit()
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_labels_stay_as_they_were_written(write):
    labels = ["no", "yes", "off", "007", "7", "1e-3", "1.10", "12:30", "2024-01-01", "None"]
    path = write(arms=f"{{ad: [{', '.join(labels)}]}}", reward="{mean: ad == '007', noise: 1e-3}")
    means = fairbandit.load_study(path).audit().groupby("arm_ad")["mean"].max()
    assert means.to_dict() == {label: label == "007" for label in labels}


def test_numbers_and_switches_are_read_where_they_are_expected(write):
    spec = spec_of(write(thresholds="[.5, 1e-3, 0.5]", seed="010", learn="no", smoothing="1e-2"))
    assert (spec.thresholds, spec.seed, spec.learn, spec.smoothing) == (
        (0.001, 0.5),
        10,
        False,
        0.01,
    )


@pytest.mark.parametrize(
    "definition",
    [
        "p: {1: 0.25 + 0.5 * sex}",
        "p: {0: 0.25 if sex else 0.75}",
        "p: [0.75 - sex / 2, 0.25 + sex / 2]",
        "given: sex, table: [[1, 1/4, 3/4], [0, 0.75, 0.25]]",
    ],
)
def test_each_way_to_write_a_table(definition, write):
    audit = fairbandit.load_study(
        write(**mediator(definition), reward="{mean: m, noise: 0}")
    ).audit()
    assert audit.groupby("user_sex")["mean"].mean().to_dict() == {"0": 0.25, "1": 0.75}


def test_the_short_form_of_a_log(write, tmp_path):
    keys = {"users": "[zip_code, newbie]", "sensitive": "zip_code", "arms": "[segment]"}
    spec = spec_of(write("sub/mail.yaml", keys, log="mail.csv", reward="visit"))
    assert (spec.name, spec.study_type, spec.reward.name) == ("mail", "log", "visit")
    assert spec.log.path == tmp_path / "sub" / "mail.csv"
    assert (list(spec.users), list(spec.arms)) == (["zip_code", "newbie"], ["segment"])


def test_the_short_form_of_a_network(write, tmp_path):
    keys = {"users": "[gender, age]", "sensitive": "gender", "arms": "[wording, channel]"}
    spec = spec_of(write(base=keys, network="ads.bif", reward="{name: click, success: yes}"))
    assert (spec.own_files, spec.reward.success) == ([tmp_path / "ads.bif"], "yes")


def test_extends_merges_settings_and_replaces_lists_of_features(write):
    write("base/parent.yaml", title="Parent", trials=7, policies="[ucb, d-ts]")
    keys = {"reward": "{noise: 0.3}", "users": "{sex: [0, 1]}", "policies": "[d-ucb]"}
    spec = spec_of(write("child.yaml", keys, extends="base/parent.yaml"))
    assert (spec.name, spec.title, spec.trials) == ("child", None, 7)
    assert (spec.reward.mean, spec.reward.noise) == ("0.1 * ad + 0.2 * sex", 0.3)
    assert (list(spec.users), [policy.name for policy in spec.policies]) == (["sex"], ["d-ucb"])


def test_an_inherited_path_stays_relative_to_the_file_that_gave_it(write, tmp_path):
    write("base/parent.yaml", log="mail.csv", reward="visit")
    spec = spec_of(write("child.yaml", {}, extends="base/parent.yaml", log="{delimiter: ';'}"))
    assert (spec.log.path, spec.log.delimiter) == (tmp_path / "base" / "mail.csv", ";")


def test_vary_and_replicates_give_every_combination_a_folder(write):
    path = write(vary="{reward.noise: [0.2, 0.3], sample: [50, 60, 70]}", replicates=2)
    first, *others = variants = load_variants(path, {})
    assert (first.folder, first.spec.reward.noise, first.changes) == ("small", 0.1, {})
    assert [(v.spec.reward.noise, v.spec.sample, v.spec.replicate) for v in others] == [
        (noise, sample, replicate)
        for noise in (0.2, 0.3)
        for sample in (50, 60, 70)
        for replicate in (0, 1)
    ]
    assert len({variant.folder.casefold() for variant in variants}) == 13
    assert {variant.spec.reward.mean for variant in variants} == {first.spec.reward.mean}


def test_replicates_alone_count_the_study_itself(write):
    assert [v.spec.replicate for v in load_variants(write(replicates=3), {})] == [0, 1, 2]


def test_an_option_of_one_policy_can_be_varied(write):
    path = write(policies="[ucb, {name: mine, base: f-ts}]", vary="{policies.mine.alpha: [0.2]}")
    alphas = [[p.alpha for p in variant.spec.policies] for variant in load_variants(path, {})]
    assert alphas == [[0.05, 0.05], [0.05, 0.2]]


def test_the_config_overrides_a_study_and_may_name_its_variants(write):
    path = write(trials=3, rounds=9, seed=4, policies="[ucb, {name: mine, base: f-ts, warm: true}]")
    spec = spec_of(path, trials=5, rounds=None, seed=0, thresholds=0.25, policies=["mine", "d-ts"])
    assert (spec.trials, spec.rounds, spec.seed, spec.thresholds) == (5, 9, 0, (0.25,))
    assert [(p.name, p.warm) for p in spec.policies] == [("mine", True), ("d-ts", False)]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"polices": None}, "Did you mean 'policies'"),
        ({"sources": {"adult": {"pth": "a.csv"}}}, "Did you mean 'path'"),
        ({"sources": {"adult": {"sha256": "abc"}}}, "64 hexadecimal digits"),
        ({"sources": {"mine": {}}}, "needs a `path` or a `url`"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_config_is_refused(config, message):
    with pytest.raises(FairbanditError, match=message):
        resolve_config(config)


def test_a_pinned_checksum_belongs_to_the_pinned_address():
    def checksum(**source):
        return resolve_config({"sources": {"adult": source}}).sources["adult"].sha256

    pinned, elsewhere = resolve_config({}).sources["adult"], "https://example.invalid/adult.data"
    assert len(pinned.sha256) == 64
    assert checksum(url=pinned.url) == pinned.sha256
    assert checksum(url=elsewhere) is None
    assert checksum(url=elsewhere, sha256="AB" * 32) == "ab" * 32


def choices(policy):
    return policy.model_dump(exclude={"name", "base"})


def test_a_variant_changes_only_what_it_names(write):
    entries = "[f-ts, f-ts-warm, {name: mine, base: f-ts-warm, alpha_c: 2}]"
    cold, warm, mine = map(choices, spec_of(write(policies=entries)).policies)
    assert not cold["warm"]
    assert warm == cold | {"warm": True}
    assert mine == warm | {"alpha_c": 2}


@pytest.mark.parametrize("suffix", ["", "-warm", "-calibrated", "-paper"])
@pytest.mark.parametrize("kind", ["paper", "calibrated"])
def test_a_name_keeps_its_meaning_when_a_study_sets_the_intervals(kind, suffix, write):
    names = [name + suffix for name in BUILT_IN if name != "uniform" and "bayes" not in name]
    changed = spec_of(write(intervals=kind), policies=names).policies
    assert {policy.intervals for policy in changed} == {kind}
    by_name = spec_of(locate("job-ads"), policies=[policy.name for policy in changed]).policies
    assert list(map(choices, changed)) == list(map(choices, by_name))


def test_job_ads_keeps_its_safe_arm_from_a_study_that_makes_it_unfair(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("extends: job-ads\nreward: {mean: 0.5 * male}")
    assert spec_of(path).safe.arms == ()
    assert len(spec_of(locate("job-ads")).safe.arms) == 1

"""What each job's digest covers. tests/workflow/test_reruns.py has Snakemake act on them."""

import pytest
from snakemake.api import SnakemakeApi
from snakemake.settings.types import ConfigSettings, OutputSettings, ResourceSettings

from fairbandit import SNAKEFILE
from fairbandit.bandit.workload import blocks
from fairbandit.runner.job import Job
from fairbandit.runner.plan import Plan
from fairbandit.runner.wiring import policy_digest

LEARNING = {"binarize", "sample", "graph", "cpts", "separator", "compile"}
STEPS = LEARNING | {"audit", "simulate", "aggregate", "figures"}


class Wildcards(dict):
    __getattr__ = dict.__getitem__


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The steps whose settings change with this text in the study, or with this config."""
    folder = tmp_path_factory.mktemp("plan")

    (folder / "items.csv").write_text("id,length,ratings,views,comments\n1,1,1,1,1\n2,2,2,2,2")

    def settings(text="", **config):
        (folder / "mine.yaml").write_text(f"extends: adult-video\n{text}")
        config = ConfigSettings(config={"studies": [str(folder / "mine.yaml")], **config})
        with SnakemakeApi(OutputSettings(dryrun=True)) as api:
            loaded = api.workflow(ResourceSettings(), config, snakefile=SNAKEFILE, workdir=folder)
            return {
                step: loaded._workflow.get_rule(step).input.settings(
                    Wildcards(study="mine", batch="0" if step == "simulate" else None)
                )
                for step in STEPS
            }

    before = settings()
    return lambda *text, **config: {
        step for step, file in settings(*text, **config).items() if file != before[step]
    }


def test_the_experiment_is_no_concern_of_learning(changed):
    steps = changed(thresholds=[0.25], trials=40, rounds=10, policies=["d-ts"])
    assert steps == STEPS - LEARNING


def test_a_caption_only_redraws(changed):
    assert changed("title: New\ndescription: New\nreward: {label: New}") == {"figures"}


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("item_table: {path: items.csv}", "binarize"),
        ("seed: 1", "sample"),
        ("reward: {noise: 0.2}", "sample"),
        ("graph: {alpha: 0.05}", "graph"),
        ("smoothing: 2", "cpts"),
        ("safe: none", "compile"),
    ],
)
def test_a_key_reaches_the_step_that_reads_it(text, step, changed):
    assert step in changed(text)


def test_a_step_cannot_read_a_key_that_its_rule_leaves_out():
    variant = Plan({}).variants["adult-video"]
    job = Job({}, {}, {}, {}, {"keys": ["graph"], "variants": {"a": (variant.document, {})}})
    assert job.study.graph == variant.spec.graph
    with pytest.raises(AttributeError):
        _ = job.study.thresholds


def test_an_edit_beside_a_users_class_counts(tmp_path):
    text = "extends: job-ads\npolicies: [{name: mine, class: 'mine.py:Mine'}]"
    (tmp_path / "mine.yaml").write_text(text)
    (tmp_path / "mine.py").write_text("from helper import Mine")
    (tmp_path / "helper.py").write_text("class Mine: ...")
    (policy,) = Plan({"studies": [str(tmp_path / "mine.yaml")]}).studies["mine"].policies
    before = policy_digest(policy)
    (tmp_path / "helper.py").write_text("class Mine: pass")
    assert policy_digest(policy) != before


@pytest.mark.parametrize("batch", [1, 400_000, 10**9])
def test_batches_hold_every_block_of_every_policy_once(batch):
    plan = Plan({"studies": ["job-ads"], "trials": 25, "batch": batch})
    jobs, study = plan.batches.values(), plan.studies["job-ads"]
    packed = [(work.trials, p.name) for job in jobs for work in job for p in work.policies]
    assert packed == [(block, p.name) for block in blocks(25) for p in study.policies]
    assert (len(jobs) == 1) == (batch == 10**9)

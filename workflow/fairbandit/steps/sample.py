"""Build the true model, and draw the offline and online halves."""

import logging
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.causal.sampling import draw_sample
from fairbandit.data.counts import Log, Tables
from fairbandit.data.download import sha256_of
from fairbandit.data.truth import network_model, table_model, written_model
from fairbandit.steps.job import Job
from fairbandit.study.schema import StudySpec
from fairbandit.support.arrays import Ints
from fairbandit.support.streams import stream

log = logging.getLogger("fairbandit")


@dataclass(frozen=True)
class Drawn:
    space: Space
    offline: Sample  # To learn from, and to start warm.
    truth: Model | None = None  # Unknown for a log.
    online: Ints | None = None  # The profiles of the users set aside to arrive.
    held_out: Sample | None = None  # The half of a log that nothing is learned from.


def true_model(study: StudySpec, data: Tables | None) -> Model:
    if data:
        truth = table_model(study, data.users, data.items)
    else:
        truth = network_model(study) if study.network else written_model(study)
    roles = truth.space.roles
    if roles.reaching_reward(truth.parents).isdisjoint(roles.arms):
        log.warning("No arm feature has a path to the reward, so every policy has a regret of 0.")
    return truth


def draw(study: StudySpec, data: Tables | Log | None) -> Drawn:
    rng = stream(study.seed, study.name, study.replicate, "offline")
    if isinstance(data, Log):
        # In random order, so that any leading rows are a fair sample too.
        learning, held_out = np.array_split(rng.permutation(len(data.rows)), 2)
        log.info(
            f"The log is split at random: {len(learning):,} rows to learn from, "
            f"{len(held_out):,} held out."
        )
        return Drawn(data.space, data.rows.take(learning), held_out=data.rows.take(held_out))
    truth = true_model(study, data)
    limits.SAMPLE.check(study.sample * len(truth.space.variables), "the offline sample")
    arms, online = len(truth.space.arms), None
    if data:
        users, online = _halves(data.users.counts, study.sample, study.online, rng)
        played = rng.choice(arms, len(users), p=data.items.counts / data.items.counts.sum())
        log.info(
            f"Drew {len(users):,} offline users, each with a random item, and {len(online):,} "
            "others for the trials."
        )
    else:
        users = rng.choice(len(truth.space.profiles), study.sample, p=truth.population.weight)
        played = rng.integers(arms, size=study.sample)
        log.info(f"Drew an offline sample of {study.sample:,} rounds with uniform arms.")
    return Drawn(truth.space, draw_sample(truth, users, played, rng), truth, online)


def _halves(counts: Ints, offline: int, online: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Users without replacement. A small source is shared out in the same proportion."""
    available = int(counts.sum())
    if offline + online > available:
        wanted = offline + online
        offline = min(available - 1, max(1, available * offline // wanted))
        online = available - offline
        log.warning(
            f"The study asks for {wanted:,} users, but there are {available:,}: "
            f"{offline:,} go offline and {online:,} online."
        )
    rows = rng.choice(available, offline + online, replace=False)
    users = np.searchsorted(np.cumsum(counts), rows, side="right")
    return users[:offline], users[offline:]


def run(job: Job) -> None:
    study = job.study
    data = job.load("data", job.plan.data_folder(job.target)) if study.tables else None
    files = {str(study.network): sha256_of(study.network)} if study.network else {}
    job.save("sample", draw(study, data), files=files)

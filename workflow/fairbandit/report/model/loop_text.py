"""What `start`, `apply` and `update` say of a bandit policy, and the warnings about its batches."""

from collections.abc import Iterator
from typing import NamedTuple

from fairbandit.bandit.assumptions import Caveat
from fairbandit.causal.model import Roles
from fairbandit.config.policy import PolicySpec
from fairbandit.report.text import counted, joined, percent

RELOADED = (
    "The same saved policy has been loaded several times without a seed, so it repeats the same "
    "random draws. If you load it for each request, pass load_policy(path, seed=...) a number "
    "that differs from request to request."
)
NOTHING_LEARNED = "Nothing was learned, and the policy is as it was."
NO_IDS = (
    "Without --id, a file is known again only as a whole. Rows that a new file shares with an "
    "earlier one are learned twice, which can make certificates false."
)


class PolicyFacts(NamedTuple):
    """What the commands say of a policy."""

    spec: PolicySpec
    tau: float
    rounds: int  # Those that it has learned from.
    caveat: Caveat
    roles: Roles  # With only the user features and the mediators that it reads.
    unguarded: tuple[str, ...]  # Sensitive attributes that its guard does not cover.


class Learned(NamedTuple):
    """What became of the rows of a table of outcomes."""

    learned: int
    waiting: int  # Their reward is empty.
    repeated: int  # They were learned before.
    new_users: int  # They are unlike any in the study's data, and so teach nothing.


def started(path: str, facts: PolicyFacts) -> Iterator[str]:
    """What `start` prints."""
    spec, roles = facts.spec, facts.roles
    guard = f" at τ = {facts.tau:g}" * (spec.guard != "none")
    known = f"has learned from {counted(facts.rounds, 'row')} of the study's data"
    yield (
        f"Wrote {path}: {spec.name}{guard}. It "
        f"{known if facts.rounds else 'has seen no reward yet'}."
    )
    yield from _certificates(facts)
    yield f"A table of users needs the columns {joined(roles.users, 20)}."
    reward = "reward" if roles.reward in ("R", "reward") else f"{roles.reward} (or reward)"
    more = [*(f"arm_{name}" for name in roles.arms), *roles.mediators, reward]
    yield f"A table of outcomes needs those, and {joined(more, 20)}."


def assigned(
    facts: PolicyFacts,
    rows: int,
    certified: int,
    new_users: int,
    fallbacks: int,
    undecided: int,
    explore: float,
) -> Iterator[str]:
    """What `apply` prints below the arms' shares."""
    if facts.spec.guard != "none":
        yield (
            f"{certified:,} of {counted(rows, 'user')} got an arm that is certified fair at "
            f"τ = {facts.tau:g}." + " The others' arms may be unfair:" * (certified < rows)
        )
        mixes = facts.spec.guard in ("mixing", "careful")
        drawn = ["by exploring"] * bool(explore) + ["from a mixture"] * mixes
        causes = {
            "the guard could certify no arm": fallbacks,
            "unlike any user in the study's data": new_users,
            f"an uncertified arm was drawn {' or '.join(drawn)}": (
                rows - certified - fallbacks - new_users
            ),
        }
        yield from (f"  {cause}: {count:,}" for cause, count in causes.items() if count)
        if mixes and not explore and certified + fallbacks + new_users < rows:
            yield "A mixture is certified on average over its two arms, and not arm by arm."
    if certified or facts.spec.guard == "none":
        yield from _certificates(facts)
    if undecided < rows:
        yield (
            f"For {percent(1 - undecided / rows)} of the users only one arm was possible, so their "
            "outcomes will not show what another would have done. `explore` gives every arm a "
            "chance."
        )


def picked_seed(seed: int | None) -> Iterator[str]:
    """What `apply` prints last, if it picked a seed for the batch."""
    if seed is not None:
        yield f"Each run draws afresh. To get these arms again, pass --seed {seed}."


def updated(path: str, source: str, learned: Learned, rounds: int) -> Iterator[str]:
    """What `update` prints."""
    yield (
        f"Learned {counted(learned.learned, 'outcome')} from {source}. "
        f"{path} has {'now ' * bool(learned.learned)}learned {rounds:,} in all."
    )
    causes = {
        "already learned": learned.repeated,
        "no reward yet": learned.waiting,
        "unlike any user in the study's data": learned.new_users,
    }
    for cause, count in causes.items():
        if count:
            yield f"  Passed over {counted(count, 'row')}: {cause}."


def without_rows(source: str) -> str:
    """What `update` prints for a file of a folder that has only a header."""
    return f"Passed over {source}, which has no rows."


def learning_warnings(
    learned: Learned, example: str, repeated_ids: int, resembles: bool, mixes_ids: bool
) -> Iterator[str]:
    """The warnings about a table of outcomes."""
    if learned.new_users:
        yield (
            f"The policy learns nothing from {counted(learned.new_users, 'user')} unlike any in "
            f"the study's data, such as {example}. If that is a slip, correct it and send the "
            "outcomes again."
        )
    if repeated_ids:
        yield (
            f"An earlier row's id comes again in {counted(repeated_ids, 'row')}, and only the "
            "first row counts. `id` must name a decision, and not a user who can return."
        )
    if resembles:
        yield (
            "This file has the same users and arms as one that was learned before, but other "
            "outcomes, so its rows were learned as new decisions. If it is an edition of that "
            "file, they now count twice, and certificates may be false: go back to an earlier "
            "copy of the policy. `id` prevents this."
        )
    if mixes_ids:
        yield (
            "Of these outcomes and the earlier ones, only some came with `id`, so a decision that "
            "is among both may have been learned twice."
        )


def id_warnings(empty: int, shared: int, used: int) -> Iterator[str]:
    """The warnings about the ids of a batch of users."""
    if empty:
        yield f"The id is empty in {counted(empty, 'row')}, whose draws follow their position."
    if shared:
        yield (
            f"An earlier row's id comes again in {counted(shared, 'row')}. Rows with one id get "
            "the same draw, and only one of them can be learned from by that id."
        )
    if used:
        yield (
            f"The policy has already learned an outcome for the id of {counted(used, 'row')}, so "
            "it will pass over their new outcomes. `id` must name a decision, and not a user who "
            "can return or a row's number."
        )


def new_users(count: int, example: str) -> str:
    """The warning that some users of a batch are unlike any known one."""
    return (
        f"The study's data has nobody like {counted(count, 'user')} here, such as {example}. Each "
        "is treated like the nearest known user, and is not certified."
    )


def out_of_range(name: str, count: int, ends: tuple[float, float]) -> str:
    """The warning that a feature may be in another unit."""
    return (
        f"In {counted(count, 'row')}, {name} lies outside the log's {ends[0]:g} to {ends[1]:g}, "
        "and counts as the nearest bin. If it is in another unit, set `scale`."
    )


def filled(count: int, place: str, blank: float) -> str:
    """The warning that empty rewards were not taken to be waiting."""
    return (
        f"The reward is empty in {counted(count, 'row')}, first on {place}. They were learned as "
        f"{blank:g}, as the study's `reward.blank` says. Leave out the rows whose outcome is not "
        "yet known."
    )


def far_rewards(count: int, place: str, span: tuple[float, float]) -> str:
    """The warning that rewards contradict what the guard assumes."""
    return (
        f"The reward is far outside the study's {span[0]:.3g} to {span[1]:.3g} in "
        f"{counted(count, 'row')}, first on {place}. Certificates assume the study's noise and "
        "range, so they may now be false."
    )


def _certificates(facts: PolicyFacts) -> Iterator[str]:
    if facts.spec.guard == "none":
        yield f"{facts.spec.name} has no guard, so it certifies no arm and may play unfair ones."
        return
    yield f"A certificate rests on {facts.caveat.rests_on}."
    if facts.caveat.warning:
        yield facts.caveat.warning
    if facts.spec.guard == "printed":
        yield (
            "This is the paper's guard, which leaves out the error for the user's twin, so it can "
            "certify an unfair arm. f-ucb-tight does not leave it out."
        )
    if facts.unguarded:
        yield f"The guard covers only {facts.roles.sensitive}, and not {joined(facts.unguarded)}."

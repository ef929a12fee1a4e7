"""The public `Policy`: a bandit policy that assigns batches of users, and learns their outcomes."""

import fcntl
import hashlib
import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.bandit import persistence
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.labels import Labelled
from fairbandit.bandit.online import Choice, OnlinePolicy
from fairbandit.bandit.propensities import ActionTable, Propensities
from fairbandit.deployment.policy_tables import ID, Conventions, Profiles, TableCoder
from fairbandit.deployment.reading import ReadingOptions
from fairbandit.deployment.repeats import HashedFile, LearnedOutcomes, mixed
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import replacing
from fairbandit.io.read import read_table, read_whole
from fairbandit.io.table import Labels, Layout, RawTable, Wanted
from fairbandit.randomness import SEED_BITS, fresh_seed, stream
from fairbandit.report.model import loop_text
from fairbandit.report.model.loop_text import Learned, PolicyFacts

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("fairbandit")
_HASHED_ROWS = 1000  # Of a file whose outcomes say little, the rows whose other cells are hashed.
_RELOADS = 3  # So many first choices from one saved state suggest a load for each request.
_first_choices = Counter[str]()  # By the generator's state, for the latest loaded policy only.


@dataclass(frozen=True)
class AssignedBatch:
    """The arms that a policy gave to a batch of users."""

    arms: dict[str, Labels]  # By the name of the result's column. All have the same codes.
    propensity: Floats
    certified: Bools
    new_users: int  # Those who are unlike any in the study's data.
    fallbacks: int  # The others for whom no arm could be certified.
    undecided: int  # Users who could have got another arm.
    seed: int | None  # The one that was picked for this batch, if none was given and no ids.


class Policy(OnlinePolicy):
    """A bandit policy to run on real users. Get one from `Study.policy` or `load_policy`.

    For one user at a time, ask it for an arm with `select`, and tell it what happened with
    `update`. For tables of users, `assign` and `learn` do the same. It runs the same compiled code
    as a simulation, so given a trial's users and outcomes, `select` picks that trial's arms.

    Examples
    --------
    >>> import fairbandit
    >>> policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
    >>> user = {"male": 1, "senior": 0}
    >>> choice = policy.select(user)
    >>> choice.certified, choice.bound <= 0.2
    (True, True)
    >>> policy.update(user, choice.arm, reward=0.83, mediators={"appeal": 1})
    """

    def __init__(
        self,
        parts: persistence.PolicyParts,
        conventions: Conventions,
        learned: LearnedOutcomes | None = None,
    ) -> None:
        super().__init__(*parts)
        self._conventions, self._learned = conventions, learned or LearnedOutcomes()
        self._coder = TableCoder(
            self._beliefs, self._preprocessor, self._users, self.needs, conventions
        )
        self._propensities: Propensities | None = None
        self._lacks_seed = self._is_just_loaded = False  # Both follow a load without a seed.
        self._batches = 0  # Those that got a seed from this object. It is not saved.

    def select(self, user: Labelled, available: Iterable[object] | None = None) -> Choice:
        """Choose an arm for one user. The policy learns nothing until `update`.

        Parameters
        ----------
        user
            A mapping from each user feature to its raw value or to the study's label for it. A
            user who is new in what matters is treated like the nearest known one, uncertified.
        available
            The arms on offer in this round. By default, all are.
        """
        if self._is_just_loaded:
            self._is_just_loaded, state = False, repr(self._rng.bit_generator.state)
            if state not in _first_choices:
                _first_choices.clear()
            _first_choices[state] += 1
            if _first_choices[state] == _RELOADS:
                log.warning(loop_text.RELOADED)
        return super().select(user, available)

    def assign(
        self,
        frame: "pd.DataFrame",
        *,
        seed: int | None = None,
        id: str | None = None,
        explore: float = 0.0,
        decimal: Literal[".", ","] | None = None,
        missing: Sequence[str] = (),
        scale: Mapping[str, float] | None = None,
        date_format: str | None = None,
    ) -> "pd.DataFrame":
        """Give each user of a batch an arm. The policy stays as it was.

        With `seed` or `id`, the same call gives the same arms again, until the policy learns. With
        neither, every call draws afresh, even for the very same table. Its seed then follows from
        the study's, or from that of `load_policy`. After a load without a seed it comes from the
        system, so keep `attrs["seed"]` if you need to repeat the draws.

        Parameters
        ----------
        frame
            A row for each user, with a column for each user feature, raw or as the study's labels.
        seed
            Seeds the draws. Give each batch its own.
        id
            A column that names each decision. A row's draw then follows its id, whatever else is in
            the batch.
        explore
            The share of users who get an arm drawn uniformly from all arms, certified or not.
        decimal, missing, scale, date_format
            How the table is written, if not as the study's data was. See `Rules.apply`.

        Returns
        -------
        pandas.DataFrame
            With the index of `frame`: the columns `arm_<name>`, as text; `propensity`, the chance
            with which that arm was drawn; and `certified`, whether the guard's bound on that very
            arm's gap is within τ for this user. Without `id`, passing `attrs["seed"]` as `seed`
            gives these arms again.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> policy = fairbandit.load_study("job-ads").policy("f-ucb", tau=0.2)
        >>> users = pd.DataFrame({"user": ["ann", "bob"], "male": [0, 1], "senior": [1, 0]})
        >>> policy.assign(users, id="user").drop(columns="arm_channel").round(2)
          arm_wording  propensity  certified
        0           0        0.33       True
        1           0        0.33       True
        """
        import pandas as pd

        if _is_empty(frame):
            columns = dict.fromkeys(self._arm_columns(np.zeros(0, np.int64)), "str")
            columns |= {"propensity": "float", "certified": "bool"}
            return pd.DataFrame(columns=list(columns), index=frame.index).astype(columns)
        layout = self._layout(decimal, missing)
        table = read_table(frame, self._wanted(frame, layout, id), layout)
        options = ReadingOptions(scale or {}, date_format)
        found = self._assigned(table, seed, explore, options)
        arms = {n: pd.array(list(a.labels), "str").take(a.codes) for n, a in found.arms.items()}
        drawn = {"propensity": found.propensity, "certified": found.certified}
        result = pd.DataFrame({**arms, **drawn}, frame.index)
        result.attrs["seed"] = found.seed if seed is None else seed
        return result

    def action_probabilities(
        self, frame: "pd.DataFrame", *, explore: float = 0.0
    ) -> "pd.DataFrame":
        """The probability with which `assign` gives each user each arm. Nothing is drawn.

        Parameters
        ----------
        frame, explore
            As for `assign`.

        Returns
        -------
        pandas.DataFrame
            It has the index of `frame`, and a column for each arm. The columns' index has a level
            `arm_<name>` for each arm feature. Each row adds up to 1.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> policy = fairbandit.load_study("job-ads").policy("f-ucb", tau=0.2)
        >>> chances = policy.action_probabilities(pd.DataFrame({"male": [0], "senior": [1]}))
        >>> chances.iloc[0].groupby("arm_wording").sum().round(2).tolist()
        [1.0, 0.0, 0.0, 0.0, 0.0]
        """
        import pandas as pd

        space = self._beliefs.space
        chance = np.zeros((0, len(space.arms)))
        if not _is_empty(frame):
            layout = self._layout()
            table = read_table(frame, self._wanted(frame, layout, None), layout)
            actions = self._actions(self._profiles(table, ReadingOptions()), explore)
            chance = actions.chance[actions.row]
        labels = pd.DataFrame(map(space.arm_labels, range(len(space.arms)))).add_prefix("arm_")
        index = labels.set_index(list(labels)).index if labels.shape[1] else None
        return pd.DataFrame(chance, frame.index, index, copy=False)

    def learn(
        self,
        frame: "pd.DataFrame",
        *,
        id: str | None = None,
        decimal: Literal[".", ","] | None = None,
        missing: Sequence[str] = (),
        scale: Mapping[str, float] | None = None,
        date_format: str | None = None,
    ) -> Learned:
        """Learn from a table of outcomes, as `update` would from each row in turn.

        Outcomes may come late, in part and in any order. A row whose reward is empty is passed
        over. One bad row raises `FairbanditError`, and then nothing at all is learned.

        Parameters
        ----------
        frame
            A row for each decision, with the user features, `arm_<name>`, the mediators in `needs`,
            and the reward, as `reward` or under the study's name for it. If the table has the
            study's `count` column, each row stands for that many decisions.
        id
            A column that names each decision. The policy remembers these ids, also when it is
            saved, and learns none twice. Without it, every row counts as a new round.
        decimal, missing, scale, date_format
            As for `assign`.

        Returns
        -------
        tuple
            The number of outcomes `learned`, and of rows that are `waiting` for their reward, that
            are `repeated`, and that are of `new_users`, who teach nothing.

        Examples
        --------
        >>> import fairbandit, pandas as pd
        >>> policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
        >>> users = pd.DataFrame({"user": ["ann", "bob"], "male": [0, 1], "senior": [1, 0]})
        >>> outcomes = users.join(policy.assign(users)).assign(appeal=1, reward=[0.8, None])
        >>> policy.learn(outcomes, id="user")
        Learned(learned=1, waiting=1, repeated=0, new_users=0)
        >>> policy.learn(outcomes.fillna(0.9), id="user")
        Learned(learned=1, waiting=0, repeated=1, new_users=0)
        """
        if _is_empty(frame):
            return Learned(0, 0, 0, 0)
        options = ReadingOptions(scale or {}, date_format)
        return self._learn(frame, self._layout(decimal, missing), id, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, from which `load_policy` goes on exactly as this policy would.

        Parameters
        ----------
        path
            The file to write. One that exists is replaced, all at once or not at all.
        """
        parts = self._spec, self._beliefs, self._state, self._rng, self._preprocessor
        conventions = self._conventions.model_dump(exclude_defaults=True)
        batches = {"conventions": conventions, "learned": self._learned.stored()}
        persistence.write(Path(path), parts, batches)

    # The commands read files, and call the methods below. They are not public.

    def _facts(self) -> PolicyFacts:
        roles = self._beliefs.space.roles
        return PolicyFacts(
            spec=self._spec,
            tau=self._state.settings.tau,
            rounds=int(self._state.clock[0]) - 1,
            caveat=self._caveat,
            roles=replace(roles, users=self._coder.features, mediators=self.needs),
            unguarded=self._conventions.unguarded,
        )

    def _layout(
        self, decimal: Literal[".", ","] | None = None, missing: Sequence[str] = ()
    ) -> Layout:
        if decimal not in (None, ".", ","):
            raise FairbanditError(f"`decimal` must be '.' or ',', not {decimal!r}.")
        own, more = self._coder.layout(), [missing] if isinstance(missing, str) else missing
        return Layout(missing=(*own.missing, *map(str, more)), decimal=decimal or own.decimal)

    def _wanted(
        self, source: "Path | pd.DataFrame", layout: Layout, id: str | None
    ) -> dict[str, Wanted]:
        return self._coder.wanted(source, layout, id)

    def _assigned(
        self, table: RawTable, seed: int | None, explore: float, options: ReadingOptions
    ) -> AssignedBatch:
        """The arms for a table of the `_wanted` columns."""
        users = self._profiles(table, options)
        actions = self._actions(users, explore)
        undecided = int(((actions.chance > 0).sum(axis=1) > 1)[actions.row].sum())
        picked = self._next_seed() if seed is None and ID not in table.columns else None
        arm = actions.draw(self._uniforms(table, users, picked if seed is None else seed))
        return AssignedBatch(
            self._arm_columns(arm),
            actions.chance[actions.row, arm].round(14),
            actions.certified[actions.row, arm] & users.alike,
            int((~users.alike).sum()),
            int(((actions.certified.sum(axis=1) == 0)[actions.row] & users.alike).sum()),
            undecided,
            picked,
        )

    def _learn(
        self, source: "Path | pd.DataFrame", layout: Layout, id: str | None, options: ReadingOptions
    ) -> Learned:
        """Learn from a DataFrame or a file. Only a file is known again by its content."""
        wanted = self._coder.wanted(source, layout, id, outcomes=True)
        table = read_table(source, wanted, layout)
        rows, file = self._coder.outcomes(table, options), None
        if isinstance(source, Path):
            cells = partial(_hash_of_cells, source, wanted, layout, table.places.lines)
            file = HashedFile(rows, cells)
        repeats, waiting = self._learned.repeats(rows, file), np.isnan(rows.reward)
        new = rows.complete & ~repeats.rows
        counts = (waiting, repeats.rows, ~waiting & ~rows.users.alike)
        learned = Learned(int(rows.count[new].sum()), *(int(each.sum()) for each in counts))
        if filled := int(np.count_nonzero(new & rows.was_blank)):
            first = table.places.of(int((new & rows.was_blank).argmax()))
            table.cautions.add(loop_text.filled(filled, first, self._conventions.blank or 0.0))
        # Ids are matched only with ids, so a change either way leaves an overlap unseen.
        had_ids, had_files = len(self._learned.ids) > 0, bool(self._learned.files)
        mixes_ids = learned.learned > 0 and (had_ids if id is None else had_files and not had_ids)
        table.cautions.add(
            *loop_text.learning_warnings(
                learned, rows.users.example, repeats.within, repeats.resembles, mixes_ids
            )
        )
        self._learned.remember(rows, file)
        at = np.repeat(np.flatnonzero(new), rows.count[new])
        codes = (index_array(each[at]) for each in (rows.users.profile, rows.arm, rows.outcome))
        profile, arm, outcome = codes
        self._factory.learn(self._spec, self._state, profile, arm, outcome, rows.reward[at])
        return learned

    def _profiles(self, table: RawTable, options: ReadingOptions) -> Profiles:
        users = self._coder.profiles(table, options)
        if users.example:
            table.cautions.add(loop_text.new_users(int((~users.alike).sum()), users.example))
        return users

    def _actions(self, users: Profiles, explore: float) -> ActionTable:
        if isinstance(explore, bool) or not isinstance(explore, Real) or not 0 <= explore <= 1:
            raise FairbanditError(
                f"`explore` must be a share of users from 0 to 1, not {explore!r}."
            )
        if self._propensities is None or self._propensities.clock != self._state.clock[0]:
            self._propensities = Propensities(self._spec, self._state)
        return self._propensities.of(users.profile).exploring(float(explore))

    def _next_seed(self) -> int:
        """A seed for a batch that has neither one nor ids. It follows any seed of the policy."""
        if self._lacks_seed:
            return fresh_seed()
        self._batches += 1
        own = repr(self._rng.bit_generator.state)
        return int(stream(0, "batch", own, self._batches).integers(2**SEED_BITS))

    def _uniforms(self, table: RawTable, users: Profiles, seed: int | None) -> Floats:
        """(rows,) uniform numbers, which follow the ids if there are any, and else the batch."""
        seed, own = (0, repr(self._rng.bit_generator.state)) if seed is None else (_seed(seed), "")
        draws = partial(stream, seed, "assign", own, int(self._state.clock[0]))
        batch = hashlib.blake2b(users.profile.astype("<i4").tobytes())
        ids = table.columns.get(ID)
        uniform = draws(batch.hexdigest()).random(table.rows)
        if not isinstance(ids, Labels):
            return uniform
        given = np.sort(ids.codes[~ids.missing])
        shared = int(np.count_nonzero(np.diff(given) == 0))
        used = int(np.count_nonzero(self._learned.has(given)))
        table.cautions.add(*loop_text.id_warnings(table.rows - len(given), shared, used))
        hashes = mixed(ids.codes ^ draws("ids").integers(2**63))
        return np.where(ids.missing, uniform, (hashes >> np.uint64(11)) / 2.0**53)

    def _arm_columns(self, arm: Ints) -> dict[str, Labels]:
        space = self._beliefs.space
        return {
            f"arm_{name}": Labels(arm, tuple(space.variables[name].levels[c] for c in codes))
            for name, codes in zip(space.roles.arms, space.arms.T.tolist(), strict=True)
        }


def load_policy(path: str | os.PathLike[str], seed: int | None = None) -> Policy:
    """Open a policy as `Policy.save` left it. The file needs no study beside it, and runs no code.

    Parameters
    ----------
    path
        A file saved by this version or an earlier one. A damaged one raises `FairbanditError`.
    seed
        Without one, the policy goes on exactly where it was saved, so after every load `select`
        repeats the same draws. With one, it draws afresh. If you load the policy for each request,
        give each request a seed of its own, such as its number.

    Examples
    --------
    >>> import fairbandit
    >>> policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
    >>> policy.save("ads.policy")
    >>> user = {"male": 0, "senior": 1}
    >>> fairbandit.load_policy("ads.policy").select(user) == policy.select(user)
    True
    >>> loads = [fairbandit.load_policy("ads.policy", seed=request) for request in range(20)]
    >>> sorted({each.select(user).arm["channel"] for each in loads})
    ['0', '1', '2']
    """
    (spec, beliefs, state, rng, preprocessor), batches = persistence.read(Path(path))
    if seed is not None:
        rng = stream(_seed(seed), "loaded policy", int(state.clock[0]))
    with persistence.refusing_damage(Path(path)):
        conventions, learned = Conventions(), None
        if batches is not None:
            conventions = Conventions.model_validate(batches["conventions"])
            learned = LearnedOutcomes.restored(batches["learned"])
            if not set(conventions.numbers) <= set(preprocessor.binnings):
                raise ValueError("a numeric feature has no bins")
        policy = Policy((spec, beliefs, state, rng, preprocessor), conventions, learned)
    policy._lacks_seed = policy._is_just_loaded = seed is None
    return policy


@contextmanager
def updating(path: Path) -> Iterator[Policy]:
    """Load a policy, and save it again if the block succeeds. Other updates wait their turn.

    The system lifts the lock when its process ends, however it ends. Readers need no lock, since
    the file is replaced in one step.
    """
    target = path.resolve()  # A link must go on leading to the policy.
    while True:
        with persistence.refusing_damage(path):
            file = path.open("r+b")
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), target.stat()):  # Or it was replaced.
                yield (policy := load_policy(path))
                with replacing(target) as scratch:
                    policy.save(scratch)
                    shutil.copymode(target, scratch)
                return


def _hash_of_cells(
    source: Path, wanted: Mapping[str, Wanted], layout: Layout, lines: Ints, rows: Ints
) -> int:
    """A hash of all the cells in some rows of a file, whatever their case and decimal mark."""
    table, whole = read_whole(source, wanted, layout)  # This also counts rows that are blank.
    places = np.flatnonzero(np.isin(table.places.lines, lines[rows[:_HASHED_ROWS]]))
    text = repr([cells.to_pylist() for cells in whole.take(places).columns]).casefold()
    text = re.sub(r"(?<=\d)\.0+\b", "", re.sub(r"(?<=\d),(?=\d)", ".", text))
    return int.from_bytes(hashlib.blake2s(text.encode(), digest_size=8).digest()) | 1


def _seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise FairbanditError(f"the seed must be a whole number, at least 0, not {seed!r}.")
    return int(seed)


def _is_empty(frame: object) -> bool:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise FairbanditError(f"expected a DataFrame with a row for each user, not {frame!r:.60}.")
    return len(frame) == 0

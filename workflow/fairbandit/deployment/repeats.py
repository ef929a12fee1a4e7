"""What a policy remembers of the outcomes that it has learned, so as to learn none twice.

Learning a round twice would narrow the guard's intervals for nothing, and so make certificates
false. With ids, the policy keeps a hash of each. Of a file it keeps a fingerprint: which rows it
learned, and a hash of their users, arms and outcomes. The fingerprint is of the values and not of
the bytes, so it finds those rows again in a file that was saved in another form, that has grown,
or whose empty rewards have been filled in.

Two small files can hold the same values by chance. So if a file's outcomes say little, its other
columns must agree as well. All of this is stored, so the hashes must never change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Ints
from fairbandit.deployment.policy_tables import OutcomeRows

Hashes = NDArray[np.uint64]
_TELLING = 32  # Bits of entropy. Two files' outcomes then agree by chance once in about 2³².
_KINDS = 24  # So many distinct rows, each in the same number, are no coincidence in any order.
_PRECISION = 2**12  # A reward is hashed to about 4 digits, which a spreadsheet's rounding keeps.
_FEWEST_ALIKE = 20  # Fewer rows may well have the same users and arms by chance.


class Fingerprint(NamedTuple):
    """The rows that were learned from one file."""

    length: int  # The rows up to the last of them.
    first: int  # The first one's position,
    opening: int  # and the hash of its user and arm.
    decisions: int  # A hash of their positions, users and arms;
    rounds: int  # the same with their outcomes;
    unordered: int  # that without the positions, or 0 if they could be alike by chance;
    cells: int  # and a hash of all their cells, or 0 if the outcomes are telling.
    by_id: int  # Whether their ids are kept.


class Repeats(NamedTuple):
    """Which of a table's complete rows were learned before."""

    rows: Bools
    within: int  # Those that repeat an id of an earlier row of the same table.
    resembles: bool  # Whether the table has an earlier file's users and arms, but other outcomes.


def mixed(values: NDArray[Any]) -> Hashes:
    """SplitMix64's output function, which spreads every bit of a number over all 64."""
    state: Hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    return state ^ (state >> np.uint64(31))


class HashedFile:
    """A file of outcomes, row by row. `cells` hashes all the cells of some of its rows."""

    def __init__(self, rows: OutcomeRows, cells: Callable[[Ints], int]) -> None:
        fraction, exponent = np.frexp(np.nan_to_num(rows.reward))
        reward = np.ldexp(np.round(fraction * _PRECISION), exponent) + 0.0
        self.complete, self.by_id, self.cells = rows.complete, rows.ids is not None, cells
        self.decisions = mixed(mixed(rows.users.profile) ^ rows.arm.astype(np.uint64))
        self.outcomes = mixed(mixed(rows.outcome) ^ reward.view(np.uint64))
        self.outcomes ^= np.where(rows.count == 1, np.uint64(0), mixed(rows.count))
        self.rounds = self.decisions ^ self.outcomes

    def fingerprint(self) -> Fingerprint:
        """The fingerprint of the complete rows, of which there must be one."""
        at = np.flatnonzero(self.complete)
        counts = np.unique(self.outcomes[at], return_counts=True)[1]
        is_telling = -(counts * np.log2(counts / len(at))).sum() >= _TELLING
        is_varied = is_telling and len(np.unique(self.rounds[at])) >= _KINDS
        return Fingerprint(
            int(at[-1]) + 1,
            int(at[0]),
            int(self.decisions[at[0]]),
            _in_place(self.decisions, at),
            _in_place(self.rounds, at),
            int(mixed(self.rounds[at]).sum()) if is_varied else 0,
            0 if is_telling else self.cells(at),
            self.by_id,
        )


def _in_place(hashes: Hashes, at: Ints) -> int:
    return int(mixed(hashes[at] ^ mixed(at)).sum())


@dataclass
class LearnedOutcomes:
    """The ids and the files that a policy has learned."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # Sorted hashes.
    files: list[tuple[Fingerprint, NDArray[np.uint8]]] = field(default_factory=list)  # With a
    # bit for each row, which says whether it was learned.

    def has(self, ids: Ints) -> Bools:
        """Whether each of these hashed ids was learned."""
        return np.asarray(np.append(self.ids, -1)[np.searchsorted(self.ids, ids)] == ids)

    def repeats(self, rows: OutcomeRows, file: HashedFile | None) -> Repeats:
        """Find the complete rows that were learned before, or that repeat an id."""
        repeated, resembles, within = np.zeros(len(rows.reward), bool), False, 0
        if file and file.complete.any():
            resembles = self._mark_files(file, repeated)
        if rows.ids is not None:
            at = np.flatnonzero(rows.complete)
            ids, first = np.unique(rows.ids[at], return_index=True)
            repeated[np.delete(at, first[~self.has(ids)])] = True
            within = len(at) - len(ids)
        return Repeats(repeated, within, resembles and not repeated[rows.complete].all())

    def remember(self, rows: OutcomeRows, file: HashedFile | None) -> None:
        """Note that all the complete rows have now been learned."""
        if rows.ids is not None:
            ids = np.sort(np.append(self.ids, rows.ids[rows.complete]))
            self.ids = ids[np.diff(ids, prepend=-1) > 0]
        if file and file.complete.any():
            found = file.fingerprint()
            if all(found != earlier for earlier, _ in self.files):
                self.files.append((found, np.packbits(file.complete[: found.length])))

    def stored(self) -> dict[str, NDArray[Any]]:
        """As arrays, for a saved policy."""
        files = np.array([found for found, _ in self.files], np.uint64)
        bits = np.concatenate([np.zeros(0, np.uint8), *(bits for _, bits in self.files)])
        return {"ids": self.ids, "files": files.reshape(-1, len(Fingerprint._fields)), "rows": bits}

    @classmethod
    def restored(cls, stored: Mapping[str, NDArray[Any]]) -> "LearnedOutcomes":
        """What `stored` gave. Arrays that do not fit together raise `ValueError`."""
        ids, files, bits = stored["ids"], stored["files"], stored["rows"]
        found = [Fingerprint(*row) for row in files.tolist()]
        ends = np.cumsum([0, *((each.length + 7) // 8 for each in found)])
        is_typed = [each.dtype.name for each in (ids, files, bits)] == ["int64", "uint64", "uint8"]
        fits = bits.shape == (ends[-1],) and all(each.first < each.length for each in found)
        if not (is_typed and fits and ids.ndim == 1 and (np.diff(ids, prepend=-1) > 0).all()):
            raise ValueError("what was learned does not fit together")
        return cls(ids, list(zip(found, np.split(bits, ends[1:]), strict=False)))

    def _mark_files(self, file: HashedFile, repeated: Bools) -> bool:
        """Mark the rows of earlier files. Returns whether one differs only in its outcomes."""
        unordered, resembles = int(mixed(file.rounds[file.complete]).sum()), False
        for found, bits in self.files:
            if found.by_id and file.by_id:  # The ids decide.
                continue
            if found.unordered == unordered:
                repeated |= file.complete
            elif found.length <= len(repeated) and found.opening == file.decisions[found.first]:
                at = np.flatnonzero(np.unpackbits(bits, count=found.length))
                if _in_place(file.decisions, at) != found.decisions:
                    continue
                if not file.complete[at].all() or _in_place(file.rounds, at) != found.rounds:
                    resembles |= len(at) >= _FEWEST_ALIKE
                elif not found.cells or found.cells == file.cells(at):
                    repeated[at] = True
        return resembles

"""The arrays behind a policy, and the words that the kernels use for them.

- A *context class* is a set of profiles that face the same choice, since they have the same
  P(w | x, a) under every arm.
- An *option* is a set of arms that a policy cannot tell apart for one context class, so that one
  index serves them all.
- A *tile* is LANES consecutive options, whose indices one vector instruction sums.
- A *view* is a context class's twins in one other group, which decide its gap against that group.

A robust policy also keeps *sufficient statistics* of its own, which owe nothing to the learned
model. There a *row* is a value of the features that may move the mediators. A *profile class* is a
set of profiles with the same certificates, and an *arm class* is such a set of arms. A *context* is
a profile class, or a twin, together with an arm class.

A `*_start` array delimits runs: item i has the entries `start[i]:start[i + 1]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairbandit.arrays import Bools, Floats

# Unsigned, so that the compiler need not allow for negative subscripts. Values read from them
# are typed Any because mypy cannot follow numba's integer arithmetic.
Index = NDArray[Any]
Records = NDArray[Any]  # An array of one of the structured dtypes below.
Record = Any  # One item of it. numba reads its fields as attributes, which NumPy's types lack.

# Compiled code cannot be handed a function and stay cached, so choices are codes, in no order.
NO_GUARD, PRINTED, TIGHT, MIXING, CAREFUL = range(5)

TOLERANCE = 1e-9  # |Δ| ≤ τ is compared with this much slack.
LANES = 8  # Options in a tile.
FORBIDDEN = -np.inf  # The priority of an option that the guard does not allow.
UNBOUNDED = 1e100  # A bonus that certifies nothing. Finite, so that a chance of 0 cancels it.

CELL = np.dtype(
    [
        ("count", "f8"),  # N_w
        ("total", "f8"),
        ("mean", "f8"),  # 0 while unseen
        ("centre", "f8"),  # The mean as an index uses it.
        ("below", "f8"),  # The interval's half-widths, before the round's factor.
        ("above", "f8"),
        ("spread", "f8"),  # σ / √N
        ("variance", "f8"),  # The cell's two terms in a joint bound.
        ("penalty", "f8"),
    ]
)
OPTION = np.dtype(
    [
        ("upper", "f8"),  # Confidence bounds: |Δ| is at most this,
        ("lower", "f8"),  # and at least this.
        ("checked", "?"),  # Whether those two were worked out in this round.
    ],
    align=True,
)
ROBUST_CELL = np.dtype(
    [
        ("count", "f8"),
        ("mean", "f8"),
        ("scatter", "f8"),  # The summed squared deviations from the mean.
        ("fresh", "?"),  # Whether the rest was worked out since those three last changed.
        ("lower", "f8"),  # The interval, within the range.
        ("upper", "f8"),
        ("variance", "f8"),  # The cell's two terms in an ellipsoid.
        ("penalty", "f8"),
        ("fixed_low", "f8"),  # See `bandit.robust`. A rate of 0 means that there are none.
        ("fixed_high", "f8"),
        ("fixed_rate", "f8"),
    ],
    align=True,
)
CERTIFICATE = np.dtype(
    [
        ("upper", "f8"),  # As in OPTION.
        ("lower", "f8"),
        ("guess", "f8"),  # An estimate of |Δ| and its standard error, which only steer.
        ("error", "f8"),
        ("plays", "f8"),  # How often the context was played,
        ("due", "f8"),  # and at which count all this is next renewed.
    ]
)
# A user's or an arm's part of a context's first cell and of its row; −1 for an unseen twin. For a
# user, `own` is a lower limit of P(b | s, rest).
PART = np.dtype([("cell", "i8"), ("row", "i8"), ("own", "f8")])
TERM = np.dtype([("cell", "i8"), ("row", "i8"), ("sign", "f8")])  # A context within a contrast.


def index_array(values: ArrayLike) -> Index:
    """Convert positions to the type that the kernels take."""
    return np.ascontiguousarray(values, np.uint32)


def aligned_zeros(size: int) -> Floats:
    """Starts on a cache line, so that no vector of LANES straddles two."""
    spare = np.zeros(size + LANES)
    return spare[-spare.ctypes.data // spare.itemsize % LANES :][:size]


class Settings(NamedTuple):
    """A policy's choices and constants, which never change."""

    index_code: int  # The position in `catalogue.INDICES`.
    guard_code: int  # NO_GUARD...
    is_uniform: bool
    needs_intervals: bool  # Whether the index or the guard reads the cells' intervals.
    is_linear: bool  # Whether it learns ridge models, in place of cells.
    mixes: bool  # Whether the guard may draw from a mixture of two options.
    calibrated: bool
    joint: bool
    stores_certificates: bool  # Whether the certificates come from `PolicyState.statistics`.
    binary: bool
    uniform_is_safe: bool
    tau: float
    sigma: float
    log_delta: float  # ln(1/δ), or 0 for δ = 1/t²
    cell_level: float  # ln(cells / α)
    joint_level: float  # ln(supports / α)
    alpha_r: float
    alpha_c: float
    gamma: float  # γ, the weight of Fair-LinUCB's bonus
    lowest: float  # The range of the cell means.
    highest: float


class CellDistributions(NamedTuple):
    """P(w | x, a), the distribution of the cell, by context class and option."""

    user_cell: Index  # (profiles,) the three parts of `beliefs.Cells`
    arm_cell: Index  # (arms,)
    outcome_cell: Index  # (outcomes,)
    context_class: Index  # (profiles,)
    option_start: Index  # by context class
    arm_start: Index  # by option, into:
    arms: Index
    reach_start: Index  # by context class, into the cells that some arm can reach:
    reach: Index
    tile_first: Index  # (context classes,) the first of the class's tiles
    tile_start: Index  # by tile, into:
    tile_cell: Index  # (entries,) a position in the class's reach
    tile_chance: Floats  # (entries × LANES,) P(w | x, a) of that cell under each option


class Contrasts(NamedTuple):
    """Δ as Σ q_w μ_w, for each twin of a view and each option."""

    views: Index  # (profiles, other groups)
    own: Floats  # (profiles,) P(b | do(s), rest)
    twin_start: Index  # by view, into:
    twin_chance: Floats  # P(b' | do(s'), rest)
    twin_contrast: Index  # The contrast with that twin under the class's first option.
    term_start: Index  # by contrast, into:
    term_cell: Index
    term_weight: Floats  # q_w
    declared: Floats  # (options,) the study's bound on |Δ|
    prior: Floats  # (options,) a bound that holds before any data


class Ridge(NamedTuple):
    """LinUCB's models, one per arm; empty for other policies."""

    user_features: Floats  # (profiles, u)
    arm_features: Floats  # (arms, d - u)
    group: Index  # (profiles,)
    inverse: Floats  # (arms, d, d)
    target: Floats  # (arms, d)
    log_det: Floats  # (arms,)
    pulls: Floats  # (arms + 1, groups); the last row is over all arms
    rewards: Floats  # (arms + 1, groups)
    version: Floats  # (arms,) how often the arm's model changed
    known: Floats  # (profiles, arms, 3) an estimate, a width, and the version that they are from
    vectors: Floats  # (2, d) scratch


class Scales(NamedTuple):
    """The constants in a robust guard's intervals. A level is ln(intervals / their share of α)."""

    binary: bool
    adapts: bool  # Whether a cell's own variance stands in for σ².
    noise: float  # The declared noise,
    sigma: float  # and a sub-Gaussian scale of the reward within a cell.
    cell_prior: float  # ρ of an ellipsoid, in rounds
    row_prior: float
    cell_level: float
    row_level: float
    joint_level: float
    fixed_sample_level: float  # 0 for a guard without fixed-sample bounds.
    alpha_c: float
    lowest: float
    highest: float


class SufficientStatistics(NamedTuple):
    """A robust policy's own counts, and the certificates that it holds; blank for others."""

    scales: Scales
    control: int  # The control arm's class, or −1.
    profile_class: Index  # (profiles,)
    arm_class: Index  # (arms,)
    option_class: Index  # (options,)
    outcome_value: Index  # (outcomes,) z
    profile_classes: Records  # PART
    arm_classes: Records  # PART
    families: Index  # (profile classes, other groups)
    twin_start: Index  # by family, into:
    twins: Records  # PART
    twin_chance: Floats  # An upper limit of P(b' | s', rest).
    cells: Records  # ROBUST_CELL
    rows: Floats  # (rows,) counts
    outcomes: Floats  # (rows, values of z) counts
    certificates: Records  # (profile classes, arm classes) CERTIFICATE
    terms: Records  # (4,) TERM, scratch
    ends: Floats  # (4, most twins) scratch


class Posterior(NamedTuple):
    """A Bayesian policy's counts and draws; blank for others. Its profiles are profile classes.

    Its certificates are in `SufficientStatistics`, like those of a robust policy.
    """

    slot: Index  # (profiles, arms, values of the mediators) a row of `rounds`, or 0 while unseen
    filled: Index  # (1,) the last row in use. Those past it are never touched, so take no memory.
    rounds: Floats  # (combinations + 1, 3) the count, the mean reward and its scatter
    means: NDArray[np.float32]  # (profiles, draws, arms) m(a, x) by each draw
    schedule: NDArray[np.int64]  # The clock at the next refit and at the first, and their number.


class Scratch(NamedTuple):
    """Room for one round's work. Nothing in it lasts to the next round."""

    available: Bools  # (arms,) those on offer, in a round where not all are
    cell_index: Floats  # (largest reach,) a confidence bound or a posterior draw
    cell_bonus: Floats  # (largest reach,) Eq. 12's bonus
    option_index: Floats  # (most options, padded) Eq. 5
    option_bonus: Floats  # The cells' bonuses, averaged likewise.
    priority: Floats  # What a guarded choice maximises: as a rule the index, or FORBIDDEN.
    bounds: Records  # (most options,) OPTION
    low: Floats  # (most twins,) the ends of each contrast
    high: Floats


class PolicyState(NamedTuple):
    """All of a policy. `factory.PolicyFactory` makes one, and `kernel.policy` runs it."""

    settings: Settings
    distributions: CellDistributions
    contrasts: Contrasts
    ridge: Ridge
    statistics: SufficientStatistics
    posterior: Posterior
    cells: Records  # (cells + 2,) CELL; the last two are never seen, and stand for unseen twins
    clock: NDArray[np.int64]  # (1,) t, which counts from 1
    scratch: Scratch

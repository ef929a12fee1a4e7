"""A robust policy's opening bounds, from its offline sample alone.

The sample's size is fixed, so these need not pay for holding at all times. For each cell they give
a rate θ and an end U with E exp(θ (μ − U)) ≤ 1, and likewise a lower end. Cells are independent,
and that also holds for any smaller θ. So by Markov's inequality, but for a chance δ, a sum of their
means is at most the sum of their ends plus ln(1 / δ) over the least of their rates.
"""

import math

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, starts, total
from fairbandit.bandit.kernel.layout import Index, Ledger, Scales
from fairbandit.bandit.kernel.ledger import renew_all

# Rewards are clipped this many σ outside the range, which moves a mean by at most _BIAS σ.
_CLIP = 2.0
_BIAS = math.exp(-(_CLIP**2) / 2) / math.sqrt(2 * math.pi) - _CLIP * math.erfc(_CLIP / 2**0.5) / 2
_BOLDEST = 0.95  # The largest share of its capital that one bet may lose.


def open_ledger(ledger: Ledger, profile: Index, arm: Index, reward: Floats) -> None:
    """Renew every certificate of a ledger that has just counted these offline rows."""
    scales, cells = ledger.scales, ledger.cells
    if scales.opening_level:
        cell = ledger.standings["cell"][ledger.standing[profile]]
        cell += ledger.classes["cell"][ledger.arm_class[arm]]
        count, mean = cells["count"], cells["mean"]
        # The best bet depends on the variance, but must not be chosen from the rewards.
        variance = scales.sigma**2 / (2 if scales.adapts else 1) * (1 if ledger.control < 0 else 2)
        bet = np.sqrt(scales.opening_level / np.maximum(count * variance, 1e-24))
        if scales.adapts:
            bet, low, high = _betting_ends(scales, cell, reward, bet)
        else:
            low, high = mean - bet * scales.sigma**2 / 2, mean + bet * scales.sigma**2 / 2
        cells["opening_low"] = mean - scales.alpha_c * (mean - low)
        cells["opening_high"] = mean + scales.alpha_c * (high - mean)
        cells["opening_rate"] = bet * count / max(scales.alpha_c, 1e-12)
    renew_all(ledger)
    cells["opening_rate"] = 0  # The ledger keeps the bounds, until its later rounds belie them.


def _betting_ends(
    scales: Scales, cell: Ints, reward: Floats, bet: Floats
) -> tuple[Floats, Floats, Floats]:
    """Ends that adapt to the variance, and the bets λ = θ / N that they allow.

    With c a guess from the cell's earlier rows, 1 − λ (R − c) has the mean 1 − λ (μ − c), which is
    at most exp(−λ (μ − c)). Multiplied over the rows, that gives U (Waudby-Smith and Ramdas 2024).
    """
    lowest, highest = (0.0, 1.0) if scales.binary else (scales.lowest, scales.highest)
    spill, bias = _CLIP * scales.noise, _BIAS * scales.noise
    bet = np.minimum(bet, _BOLDEST / (highest - lowest + spill))
    order = np.argsort(cell, kind="stable")
    cell, reward = cell[order], np.clip(reward[order], lowest - spill, highest + spill)
    first, before = starts(cell, len(bet))[cell], np.cumsum(reward) - reward
    guess = (before - before[first] + (lowest + highest) / 2) / (np.arange(len(cell)) - first + 1)
    guess = np.clip(guess, lowest, highest)
    low, high = (
        ratio(
            total(cell, guess + np.log1p(stake * (reward - guess)) / stake, len(bet)),
            np.bincount(cell, minlength=len(bet)),
        )
        for stake in (bet[cell], -bet[cell])
    )
    return bet, low - bias, high + bias

"""The best mixture of options whose certified bounds average at most τ.

It is a linear programme with one constraint, so two options suffice (Pacchiano et al. 2021): the
ends of the edge of the upper hull of (bound, index) that lies above τ.
"""

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import TOLERANCE, Records


@inner
def best_mixture(
    score: Floats, bounds: Records, count: int, anchor: int, tau: float, coin: float
) -> tuple[int, int, float]:
    """A certified option, a risky one, and the risky one's weight.

    `anchor` is the best certified option, and forbidden ones score -inf. Each end in turn moves to
    the option that lies highest above the line, until none does. `coin` breaks ties.
    """
    risky, start, limit = anchor, int(coin * count), tau + TOLERANCE
    for _ in range(count):
        steepest = 0.0
        for step in range(count):
            option = start + step - (count if start + step >= count else 0)
            if score[option] > score[anchor] and bounds[option].far > limit:
                slope = _slope(score, bounds, anchor, option)
                if slope > steepest:
                    risky, steepest = option, slope
        if steepest == 0:
            return anchor, anchor, 0.0
        previous = anchor
        for option in range(count):
            if option != previous and bounds[option].far <= limit:
                slope = _slope(score, bounds, option, risky)
                if slope < steepest:
                    anchor, steepest = option, slope
        if anchor == previous:
            break
    room = max(0.0, tau - bounds[anchor].far)
    return anchor, risky, room / (bounds[risky].far - bounds[anchor].far)


@inner
def _slope(score: Floats, bounds: Records, certified: int, risky: int) -> float:
    return float((score[risky] - score[certified]) / (bounds[risky].far - bounds[certified].far))

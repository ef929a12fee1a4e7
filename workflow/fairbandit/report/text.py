"""Numbers for readers, and users' text made inert in HTML, Markdown and LaTeX."""

import math
import re
from collections.abc import Iterable
from html import escape

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "-": "-{}"},
    **{"τ": r"$\tau$", "δ": r"$\delta$", "Δ": r"$\Delta$", "α": r"$\alpha$", "σ": r"$\sigma$"},
    **{
        "±": r"$\pm$",
        "≤": r"$\le$",
        "×": r"$\times$",
        "−": "$-$",
        "²": "$^2$",
        "–": "--",
        "→": r"$\to$",
    },
}


def one_line(text: str) -> str:
    """`text` with a space for each line break or other character that does not print."""
    return "".join(character if character.isprintable() else " " for character in text)


def html(sentence: str, labels: Iterable[str] = ()) -> str:
    """`sentence` escaped for HTML, with what it has between backticks set as code.

    A backtick within one of the user's own `labels` is their text, and stays.

    >>> html("Set `monitor: true` if n < 9.")
    'Set <code>monitor: true</code> if n &lt; 9.'
    """
    own = sorted({escape(label) for label in labels if "`" in label} - {"`"}, key=len, reverse=True)
    pattern = "|".join([*map(re.escape, own), "`([^`]+)`"])
    return re.sub(pattern, lambda m: f"<code>{m[1]}</code>" if m[1] else m[0], escape(sentence))


def latex(text: str) -> str:
    """`text` escaped, so that LaTeX shows it and runs none of it."""
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def markdown(text: str) -> str:
    """`text` escaped, so that Markdown shows it as it is."""
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text)


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, never in scientific notation."""
    if not math.isfinite(value):
        return "–"
    return _fixed(value, _decimals(value, digits), trim=True)


def plus_minus(mean: float, high: float) -> str:
    """A mean with half of its interval; a constant count stands alone."""
    half = high - mean
    if not half > 1e-9:
        return number(mean, 4)
    decimals = _decimals(half, 2) if half < 0.1 else int(half < 10)
    return f"{_fixed(mean, decimals)} ± {_fixed(half, decimals)}"


def between(low: float, high: float) -> str:
    """A range such as `0.1 to 0.25`, or one number if both ends read alike."""
    return number(low) if number(low) == number(high) else f"{number(low)} to {number(high)}"


def with_range(value: float, low: float, high: float) -> str:
    """An estimate and its interval, such as `0.32 (0.21 to 0.43)`."""
    if not math.isfinite(low + high + value) or high == low:
        return number(value)
    decimals = _decimals(high - low, 2)
    return f"{_fixed(value, decimals)} ({_fixed(low, decimals)} to {_fixed(high, decimals)})"


def joined(texts: Iterable[str], most: int | None = 3, last: str = "and") -> str:
    """`a, b and c` or, of more than `most`, `a, b and 5 more`."""
    shown = list(texts)
    if most and len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    *first, final = shown
    return f"{', '.join(first)} {last} {final}" if first else final


def counted(count: int, noun: str) -> str:
    """Such as `1 warning` or `1,200 warnings`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """A share from 0 to 1 in per cent. A share above 0 is never shown as 0%."""
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(value)))) if abs(value) > 1e-9 else 0


def _fixed(value: float, decimals: int, *, trim: bool = False) -> str:
    text = f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if trim and "." in text else text

"""Blanking, renaming or re-encoding cells of an unfair log never makes it fair in silence.

The damage is aimed: it falls on the rows that show the gap, as well as at random.
"""

import numpy as np
import pandas as pd
import pytest

import fairbandit

ROWS = 3_000
RATES = {"Zürich": 0.7, "Genève": 0.3, "Bern": 0.5}
STUDY = {"users": ["town", "member"], "sensitive": "town", "arms": ["offer"], "propensity": "p"}
STUDY |= {"reward": {"name": "bought", "success": "yes"}, "thresholds": [0.25]}
NAMES = [
    ("1234567890123456781", "1234567890123456782", "1234567890123456999"),
    ("aB", "Ab", "c"),
    ("1.1", "1.10", "2.5"),
    ("007", "7", "8"),
    ("NA", "None", "1"),
    ("Total", "Sum", "town"),
    ("東京", "大阪", "Kyoto"),
    ("a, b", "a, c", "d"),
]


def unfair_log(rng):
    town = pd.Series(rng.choice(list(RATES), ROWS))
    return pd.DataFrame(
        {
            "town": town,
            "member": rng.choice(["0", "1"], ROWS),
            "offer": rng.choice(["none", "mail"], ROWS),
            "p": "0.5",
            "bought": np.where(rng.random(ROWS) < town.map(RATES), "yes", "no"),
        }
    )


def telling(rows, rng):
    """About as many of the rows that show the gap as it takes to hide it."""
    shows = rows.bought == rows.town.map({"Zürich": "yes", "Genève": "no"})
    return shows & (rng.random(ROWS) < rng.uniform(0.5, 0.65))


def blanked(column):
    def damage(rows, rng):
        chosen = telling(rows, rng) | (rng.random(ROWS) < rng.uniform(0, 0.2))
        rows.loc[chosen, column] = rng.choice(["", "?", "NA"])
        return rows.to_csv(index=False).encode()

    return damage


def respelt(column):
    def damage(rows, rng):
        change = rng.choice([str.upper, "{}.".format, "{} ".format, lambda text: text[0]])
        chosen = telling(rows, rng)
        rows.loc[chosen, column] = rows[column][chosen].map(change)
        return rows.to_csv(index=False).encode()

    return damage


def renamed(names):
    def damage(rows, rng):
        rows["town"] = rows.town.map(dict(zip(RATES, names, strict=True)))
        text = rows.to_csv(index=False).replace('"', "")
        return text.encode(rng.choice(["ascii", "cp1252"]), errors="replace")

    return damage


def joined_in_two_encodings(rows, rng):
    chosen, other = telling(rows, rng), rng.choice(["cp1252", "mac-roman", "utf-16", "cp850"])
    return rows[~chosen].to_csv(index=False).encode() + rows[chosen].to_csv(index=False).encode(
        other
    )


DAMAGE = {f"blank {name}": blanked(name) for name in ("town", "member", "offer", "p", "bought")}
DAMAGE |= {f"respell {name}": respelt(name) for name in ("town", "offer", "bought")}
DAMAGE |= {f"rename to {names[0]}": renamed(names) for names in NAMES}
DAMAGE |= {"two encodings": joined_in_two_encodings}


def verdict_of(content, folder):
    (folder / "log.csv").write_bytes(content)
    return fairbandit.load_study(STUDY | {"log": folder / "log.csv"}).verdict().group_verdict[0]


def test_the_whole_log_is_unfair_and_gets_no_warning(tmp_path, caplog):
    content = unfair_log(np.random.default_rng(0)).to_csv(index=False).encode()
    assert (verdict_of(content, tmp_path), caplog.messages) == ("unfair", [])


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 6), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_never_makes_it_fair_in_silence(damage, seeds, tmp_path, caplog):
    for seed in seeds:
        rng = np.random.default_rng([seed, list(DAMAGE).index(damage)])
        caplog.clear()
        try:
            verdict = verdict_of(DAMAGE[damage](unfair_log(rng), rng), tmp_path)
        except fairbandit.FairbanditError:
            continue
        assert verdict != "fair" or caplog.messages, seed

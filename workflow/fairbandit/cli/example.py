"""The made-up log that `fairbandit init` writes."""

from fairbandit.randomness import stream


def example_log(rows: int = 40_000) -> str:
    """A randomised campaign whose discount works in town and hardly at all in the country."""
    rng = stream(0, "example")
    rural, member = rng.random(rows) < 0.4, rng.random(rows) < 0.5
    age = rng.integers(18, 80, rows)
    offer = rng.choice(["none", "newsletter", "discount"], rows)
    chance = (
        0.1
        + 0.04 * rural
        + 0.06 * member
        + 0.06 * (offer == "newsletter")
        + (offer == "discount") * (0.16 - 0.15 * rural)
    )
    columns = zip(rural, member, age, offer, rng.random(rows) < chance, strict=True)
    lines = [
        f"{('town', 'country')[int(r)]},{('no', 'yes')[int(m)]},{a},{o},{int(b)}"
        for r, m, a, o, b in columns
    ]
    return "\n".join(["region,member,age,offer,bought", *lines, ""])

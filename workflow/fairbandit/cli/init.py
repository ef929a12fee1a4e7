"""`fairbandit init`: a config, and the made-up logs and studies that the tutorial walks through."""

from pathlib import Path

from fairbandit.paths import RESOURCES


def init(config: Path) -> int:
    """Write the `config` file and the examples beside it, keeping any file that is there."""
    from fairbandit.io.atomic import write_text

    studies = config.parent / "studies"
    files = {
        config: _template("config.yaml"),
        studies / "example.yaml": _template("example.yaml"),
        studies / "example.csv": _example_log(),
        studies / "loans.yaml": _template("loans.yaml"),
        studies / "loans.csv": _loans(),
    }
    if (studies / "loans.csv").exists():  # It may be the user's own, which our study would misread.
        del files[studies / "loans.yaml"]
    elif (studies / "loans.yaml").exists():  # The user's own study must not read made-up rows.
        del files[studies / "loans.csv"]
    for path, text in files.items():
        if path.exists():
            print(f"Kept {path}, which is already there.")
        else:
            write_text(path, text)
            print(f"Wrote {path}")
    print(f"Next: fairbandit run {studies / 'example.yaml'}")
    return 0


def _template(name: str) -> str:
    return (RESOURCES / "init" / name).read_text(encoding="utf-8")


def _example_log(rows: int = 40_000) -> str:
    """A randomised campaign whose discount works in town and hardly at all in the country."""
    from fairbandit.randomness import stream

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


def _loans(rows: int = 20_000) -> str:
    """Decisions that go by age, income and job, and are 14 points harder on women besides.

    The women who apply are younger, earn less at the same age, and more often work part time.
    """
    from fairbandit.randomness import stream

    rng = stream(0, "loans")
    age = rng.integers(21, 70, rows)
    woman = rng.random(rows) < 0.62 - 0.005 * (age - 21)
    income = (32 + 0.4 * (age - 21) - 6 * woman + rng.normal(0, 8, rows)).clip(10, 75).round()
    part_time = rng.random(rows) < 0.15 + 0.25 * woman
    chance = 0.27 + 0.004 * (age - 21) + 0.008 * (income - 10) - 0.12 * part_time - 0.14 * woman
    columns = zip(woman, age, income, part_time, rng.random(rows) < chance, strict=True)
    lines = [
        f"{('male', 'female')[int(w)]},{a},{1000 * i:.0f},{('full', 'part')[int(p)]}-time,"
        f"{('refused', 'approved')[int(d)]}"
        for w, a, i, p, d in columns
    ]
    return "\n".join(["sex,age,income,job,decision", *lines, ""])

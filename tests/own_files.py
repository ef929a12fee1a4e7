"""Small made-up files of the kinds that users bring, and studies over them."""

import numpy as np
import pandas as pd
import yaml

ADULT_COLUMNS = [
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education-num",
    "marital-status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
    "native-country",
    "income",
]

# Men click more on a bold ad. `brand` is no ancestor of the click, and `wording` has a parent.
ADS = """\
network ads {}
variable gender { type discrete [2] { f, m }; }
variable age { type discrete [2] { young, old }; }
variable wording { type discrete [2] { plain, bold }; }
variable appeal { type discrete [2] { no, yes }; }
variable click { type discrete [2] { no, yes }; }
variable brand { type discrete [2] { no, yes }; }
probability (gender) { table 0.5, 0.5; }
probability (age) { table 0.6, 0.4; }
probability (wording | age) { (young) 0.9, 0.1; (old) 0.2, 0.8; }
probability (appeal | gender, wording) {
  (f, plain) 0.7, 0.3; (m, plain) 0.7, 0.3; (f, bold) 0.6, 0.4; (m, bold) 0.1, 0.9;
}
probability (click | appeal, age) {
  (no, young) 0.9, 0.1; (yes, young) 0.3, 0.7; (no, old) 0.7, 0.3; (yes, old) 0.2, 0.8;
}
probability (brand | click) { (no) 0.5, 0.5; (yes) 0.1, 0.9; }
"""
NETWORK = {
    "network": "ads.bif",
    "users": ["gender", "age"],
    "sensitive": "gender",
    "arms": ["wording"],
    "reward": {"name": "click", "success": "yes"},
}
TABLES = {
    "user_table": "people.csv",
    "users": {"sex": {"groups": {"f": "Female", "m": "Male"}}, "age": {"above": "median"}},
    "sensitive": "sex",
    "item_table": {"path": "videos.csv", "id": "id"},
    "arms": {"views": {"above": "median"}, "length": {"above": "median"}},
    "reward": {"mean": "0.2 + 0.3 * sex * views + 0.2 * length", "noise": 0.1},
    "sample": 300,
    "online": 100,
}


def people(rows=400, seed=0):
    """With Adult's columns. Men earn more."""
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.6
    used = {
        "age": rng.integers(17, 80, rows),
        "race": rng.choice(["White", "Black", "Other"], rows),
        "sex": np.where(male, "Male", "Female"),
        "income": np.where(rng.random(rows) < 0.15 + 0.4 * male, ">50K", "<=50K"),
    }
    return pd.DataFrame({name: used.get(name, "?") for name in ADULT_COLUMNS})


def videos(rows=300, seed=0):
    """With the columns of the YouTube crawl."""
    rng = np.random.default_rng(seed)
    about = {"id": [f"v{i}" for i in range(rows)], "uploader": "me", "age": 7, "category": "Music"}
    numbers = ("length", "views", "rate", "ratings", "comments")
    return pd.DataFrame(about | {name: rng.integers(1, 900, rows) for name in numbers})


def write_files(folder):
    people().to_csv(folder / "people.csv", index=False)
    videos().to_csv(folder / "videos.csv", index=False)
    (folder / "ads.bif").write_text(ADS)


def write_study(folder, keys, name="study"):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    return path

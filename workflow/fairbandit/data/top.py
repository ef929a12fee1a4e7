"""The quick check of a study's large table, before a run reads all of it."""

from fairbandit.config.schema import StudySpec
from fairbandit.data.binning import wanted
from fairbandit.data.log import log_columns
from fairbandit.data.rows import check_columns
from fairbandit.io.locations import Location


def check_top(source: Location, study: StudySpec, key: str) -> None:
    """`key` says which table `source` is: `log`, `user_table` or `item_table`."""
    features = {"log": study.features, "user_table": study.users, "item_table": study.arms}[key]
    columns = {name: wanted(name, feature) for name, feature in features.items()}
    check_columns(source, study.tables[key], log_columns(study) if study.log else columns, features)

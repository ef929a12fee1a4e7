"""The words in which a log's answer speaks of its users and its reward."""

from pydantic import Field

from fairbandit.config.spec import Spec


class WordsSpec(Spec):
    users: str = "users"  # A plural noun, as in "applicants".
    reward: str | None = None  # What they did or had, as in "were called back".
    groups: dict[str, str] = Field(default_factory=dict)  # By label, as in {1: girls, 0: boys}.

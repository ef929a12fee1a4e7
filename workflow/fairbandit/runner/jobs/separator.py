"""Find the minimum d-separation set."""

import json

from fairbandit.io.archive import load
from fairbandit.io.atomic import write_text
from fairbandit.runner.job import Job
from fairbandit.studies.learning import separate


def run(job: Job) -> None:
    separator = separate(job.study, load(job.input.sample), load(job.input.graph))
    content = {"W": separator.names, "Z": separator.mediators, "size": separator.size}
    write_text(job.output.separator, json.dumps(content) + "\n")

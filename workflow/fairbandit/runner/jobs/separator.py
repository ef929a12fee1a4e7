"""Find the minimum d-separation set."""

import json

from fairbandit.runner.job import Job
from fairbandit.stages.separator import separate
from fairbandit.support.archive import load
from fairbandit.support.atomic import write_text


def run(job: Job) -> None:
    separator = separate(job.study, load(job.input.sample), load(job.input.graph))
    content = {"W": separator.names, "Z": separator.mediators, "size": separator.size}
    write_text(job.output.separator, json.dumps(content) + "\n")

"""The steps of a study, which the workflow's jobs and the library both call.

`pipeline` has them in order. `study_type` says what differs between a `model` and a `log`.
"""

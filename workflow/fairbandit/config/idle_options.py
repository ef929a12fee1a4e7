"""The options of a policy that would do nothing, so that nobody believes they were tried."""

import logging
from collections.abc import Iterable

from fairbandit.config.policy import PolicySpec, built_in, plain_choices

log = logging.getLogger("fairbandit")
_TUNING = ("intervals", "delta", "alpha", "alpha_r", "alpha_c", "gamma")
_BETA = "a 0/1 reward is drawn from a Beta posterior"


def warn_of_idle_options(policies: Iterable[PolicySpec], binary: bool) -> None:
    """`binary` says that every reward is 0 or 1."""
    for policy in policies:
        for option, why in idle_options(policy, binary).items():
            log.warning(f"The policy {policy.name!r} sets `{option}`, which does nothing: {why}.")
        if (built_in(policy.name) or {}).get("robust") and not (policy.robust or policy.user_class):
            log.warning(f"The policy {policy.name!r} is not robust. Give it `robust: true`.")


def idle_options(policy: PolicySpec, binary: bool) -> dict[str, str]:
    """Those that differ from the plain policy that it is based on, each with why it is unused."""
    base = {} if policy.user_class else plain_choices(policy.base or policy.name)
    idle: dict[str, str] = {}
    for options, why in _unused(policy, binary):
        for option in options:
            if getattr(policy, option) != base.get(option, PolicySpec.model_fields[option].default):
                idle.setdefault(option, why)
    return idle


def _unused(policy: PolicySpec, binary: bool) -> list[tuple[tuple[str, ...], str]]:
    if policy.user_class:  # Whether it reads `cells` and `noise` is known once it is loaded.
        choices = ("base", "index", "guard", "joint", "robust")
        return [((*choices, *_TUNING), "a class gets only its `options`")]
    if policy.index == "uniform":
        return [((*_TUNING, "cells", "noise", "warm"), "the uniform policy learns nothing")]
    linear, draws = "linear" in policy.index, policy.index == "thompson"
    calibrated, robust = policy.intervals == "calibrated", policy.robust
    no_widths = draws and (policy.guard == "none" or robust)
    whole = (policy.joint or policy.guard == "careful") and not robust
    cases = [
        (linear, ("cells", "delta"), "LinUCB has a ridge model for each arm"),
        (policy.index != "fair-linear", ("gamma",), "only Fair-LinUCB has it"),
        (policy.guard == "none", ("alpha_c",), "there is no guard"),
        (robust, ("joint",), "a robust certificate always bounds a gap as a whole"),
        (no_widths, ("delta",), "Thompson sampling uses no interval"),
        (no_widths and not robust, ("alpha",), "Thompson sampling uses no interval"),
        (calibrated, ("delta",), "it belongs to the paper's intervals"),
        (not calibrated and not robust, ("alpha",), "it belongs to calibrated intervals"),
        (binary and draws, ("alpha_r",), _BETA),
        (binary and no_widths, ("intervals",), _BETA),
        (
            binary and not linear and not whole and (calibrated or no_widths),
            ("noise",),
            "a 0/1 reward needs no noise scale",
        ),
    ]
    return [(options, why) for applies, options, why in cases if applies]

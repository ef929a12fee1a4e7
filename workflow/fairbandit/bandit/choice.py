"""What `select` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    """An arm for one user, with its certificate.

    `certified` says that the decision is τ-fair if the policy's assumptions hold, and `bound` is
    the bound on |Δ| behind that. For a mixture both speak of the mixture; `arm_bound` is that of
    the arm drawn. A policy without a guard has no bounds, and a `fallback` has no certificate.
    """

    arm: dict[str, str]
    certified: bool = False
    fallback: bool = False
    bound: float | None = None
    arm_bound: float | None = None
    mixture: tuple[tuple[dict[str, str], float], ...] | None = None  # Arms, with their chances.
    rests_on: str | None = None  # What a certificate assumes.
    warning: str | None = None  # A doubt about those assumptions, or about this user.

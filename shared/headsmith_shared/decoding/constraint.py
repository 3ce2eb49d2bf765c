"""The seam through which rules constrain the search."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from torch import Tensor


class LogitBias(NamedTuple):
    """The token mask and logit bias for one hypothesis's next token."""

    # A token mask [vocabulary] on the host, true where banned. It must never change, and should be
    # reused, since each one is copied to the device once.
    banned: Tensor | None = None
    bias: Mapping[int, float] = {}  # By token. No sum goes over 0.
    may_end: bool = True
    # Whether to keep a copy that ends here, if the model finds that plausible, as a spare result.
    offers_ending: bool = False


class Constraint(Protocol):
    """The state of a rule along one hypothesis. It is immutable, since beams share a parent."""

    def logit_bias(self) -> LogitBias: ...

    def after(self, token: int) -> "Constraint": ...

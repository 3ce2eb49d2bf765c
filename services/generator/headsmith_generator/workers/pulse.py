"""Telling a frozen worker from a busy one.

A busy worker may miss pings, because one call of C code can hold its interpreter lock, but it uses
the processor. Time is counted in the server's checks, so a pause of the machine counts as one.
"""

CHECK_SECONDS = 0.5
_DOUBTFUL_CHECKS = 2
_FROZEN_CHECKS = 10  # With no answer, and no use of the processor.
_SPINNING_CHECKS = 240  # With no answer. The largest article's text work is far shorter.


class Pulse:
    """A worker's signs of life."""

    def __init__(self) -> None:
        self._unanswered = 0  # Checks in a row.
        self._motionless = 0
        self._cpu_seconds = 0.0

    def record(self, *, has_answered: bool, cpu_seconds: float) -> None:
        if has_answered:
            self._unanswered = 0
        else:
            self._unanswered += 1
        if has_answered or cpu_seconds > self._cpu_seconds:
            self._motionless = 0
        else:
            self._motionless += 1
        self._cpu_seconds = cpu_seconds

    @property
    def is_answering(self) -> bool:
        return self._unanswered < _DOUBTFUL_CHECKS

    @property
    def is_running(self) -> bool:
        return self._motionless < _DOUBTFUL_CHECKS and not self.has_failed

    @property
    def is_frozen(self) -> bool:
        return self._motionless >= _FROZEN_CHECKS

    @property
    def has_failed(self) -> bool:
        return self.is_frozen or self._unanswered >= _SPINNING_CHECKS

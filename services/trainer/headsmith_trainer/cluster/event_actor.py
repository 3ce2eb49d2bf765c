"""The Ray actor through which the driver and the workers talk."""

from typing import Any

from headsmith_shared.errors import HeadsmithError


class EventActor:
    """Carries the workers' events to the driver, and the driver's stop request to the workers.

    It is a separate actor so that it outlives a restart of the workers.
    """

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._stopping = self._is_abandoned = False
        self._fatal_error: HeadsmithError | None = None

    def post(self, event: dict[str, Any]) -> bool | None:
        """Queue a worker's event, and return whether the driver wants the workers to stop.

        None says that they must end at once, and save nothing.
        """
        self._events.append(event)
        return None if self._is_abandoned else self._stopping

    def abandon(self) -> None:
        self._is_abandoned = True

    def collect(self, stopping: bool) -> list[dict[str, Any]]:
        """Hand the queued events to the driver, and record whether it wants to stop."""
        events, self._events, self._stopping = self._events, [], stopping
        return events

    def fatal_error(self, new: HeadsmithError | None = None) -> HeadsmithError | None:
        """Record an error that a restart would not fix, and return the first such error."""
        self._fatal_error = self._fatal_error or new
        return self._fatal_error

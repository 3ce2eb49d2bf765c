"""The Ray actor between the driver and the workers. It outlives their restarts."""

from typing import Any

from headsmith_shared.errors import HeadsmithError


class EventActor:
    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._stopping = False
        self._fault: HeadsmithError | None = None

    def post(self, event: dict[str, Any]) -> bool:
        self._events.append(event)
        return self._stopping

    def collect(self, stopping: bool) -> list[dict[str, Any]]:
        events, self._events, self._stopping = self._events, [], stopping
        return events

    def fatal_error(self, new: HeadsmithError | None = None) -> HeadsmithError | None:
        """The first that no restart would mend, if there is one."""
        self._fault = self._fault or new
        return self._fault

"""The tally of what the stages found."""

from benchmarks.gpu.check import Check, Crash, Speed


class Report:
    """Counts the comparisons that passed, and keeps each failure and speed."""

    def __init__(self) -> None:
        self.passed = 0
        self.failures: list[str] = []
        self.speeds: dict[str, dict[str, object]] = {}

    def add(self, found: Check | Speed | Crash) -> str:
        """Returns it in words."""
        if isinstance(found, Speed):
            self.speeds.setdefault(found.table, {})[found.name] = found.figures
            return found.text
        if isinstance(found, Crash):
            text = f"{found.stage}: {found.cause}"
        else:
            text = f"{found.name}: {found.error:.4g}, at most {found.limit:g}"
            if found.passed:
                self.passed += 1
                return f"ok     {text}"
        self.failures.append(text)
        return f"FAILED {text}"

    def summary(self) -> str:
        counts = f"{self.passed} passed, {len(self.failures)} failed"
        return "\n".join([counts, *(f"FAILED {each}" for each in self.failures)])

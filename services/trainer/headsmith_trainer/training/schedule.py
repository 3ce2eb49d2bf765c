"""The learning rate at each step."""

import math
from typing import Literal

from pydantic import BaseModel

from headsmith_trainer.recipes.recipe import Recipe


class Schedule(BaseModel):
    """A learning rate schedule: a linear warmup to `peak`, then a decay or a constant rate."""

    kind: Literal["linear", "inverse-sqrt", "constant"]
    peak: float
    warmup_steps: int
    steps: int
    steps_before: int = 0  # The steps that pre-training had already taken on this schedule.

    @classmethod
    def of(cls, recipe: Recipe, steps: int, width: int, usual_rate: float) -> "Schedule":
        asked = min(steps // 20, 500) if recipe.warmup_steps is None else recipe.warmup_steps
        warmup = max(1, asked)
        scaled = recipe.rate_scale and recipe.rate_scale / math.sqrt(width * warmup)
        peak = recipe.learning_rate or scaled or usual_rate
        return cls(kind=recipe.schedule, peak=peak, warmup_steps=warmup, steps=steps)

    def doubled_from(self, step: int, steps: int) -> "Schedule":
        """Continue this pre-training schedule from `step` at twice the rate, for fine-tuning."""
        changes = {"peak": 2 * self.peak, "steps": steps, "steps_before": self.steps_before + step}
        return self.model_copy(update=changes)

    def rate(self, step: int) -> float:
        """Return the rate of the update that takes the run from `step` to the next step."""
        number = self.steps_before + step + 1
        if number <= self.warmup_steps:
            return self.peak * number / self.warmup_steps
        match self.kind:
            case "inverse-sqrt":
                return self.peak * math.sqrt(self.warmup_steps / number)
            case "linear":
                return self.peak * (self.steps - step) / (self.steps - self.warmup_steps + 1)
        return self.peak


def steps_for(recipe: Recipe, rows: int) -> int:
    return recipe.max_steps or math.ceil(recipe.epochs * math.ceil(rows / recipe.batch_size))

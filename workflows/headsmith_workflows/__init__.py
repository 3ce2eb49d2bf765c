"""Jobs that join the generator, the trainer and the evaluator, which never import each other.

The names below are the public API, and all other modules are internal.
"""

from headsmith_trainer import Progress, Stopped
from headsmith_workflows.api import retrain
from headsmith_workflows.options import RetrainResult, RoundResult
from headsmith_workflows.screen import Verified

__all__ = ["Progress", "RetrainResult", "RoundResult", "Stopped", "Verified", "retrain"]

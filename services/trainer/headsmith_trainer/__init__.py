"""The trainer: it turns an archive into a corpus, and a corpus into a model.

The names below are the public API, and all other modules are internal. Importing the package loads
no torch, Ray or pyarrow.
"""

from headsmith_trainer.api import TrainResult, prepare_corpus, train
from headsmith_trainer.child_process import Progress, Stopped

__all__ = ["Progress", "Stopped", "TrainResult", "prepare_corpus", "train"]

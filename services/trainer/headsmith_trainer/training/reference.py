"""What the starting model makes of each preference pair.

It is worked out once and stored, so no worker holds a second copy of the model.
"""

import numpy as np
import torch
from safetensors.torch import load, save
from torch import distributed

from headsmith_shared.storage.filesystem import Storage
from headsmith_trainer.data.rows import PreferenceRows, cut
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

_FILE = "data/reference.safetensors"


@torch.no_grad()
def measure_reference(
    learner: Learner, rows: PreferenceRows, group: ProcessGroup, at_once: int
) -> None:
    learner.network.eval()
    margins = torch.zeros(len(rows), device=group.device)
    for part in cut(rows.by_length(np.arange(len(rows))), at_once)[group.rank :: group.size]:
        with learner.autocast():
            margins[part] = rows.batch(part).margins(learner.network)[0]
    if group.size > 1 and len(rows):
        distributed.all_reduce(margins)
    rows.reference = margins.cpu()


def store_reference(storage: Storage, splits: dict[str, PreferenceRows]) -> None:
    storage.write(_FILE, save({name: rows.reference for name, rows in splits.items()}))


def restore_reference(storage: Storage, splits: dict[str, PreferenceRows]) -> None:
    for name, margins in load(storage.read(_FILE)).items():
        splits[name].reference = margins

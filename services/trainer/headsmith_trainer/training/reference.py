"""The reference model's margins for DPO.

The starting model scores each preference pair once and the result is stored, so no worker has to
hold a second copy of the model.
"""

import numpy as np
import torch
from safetensors.torch import load, save
from torch import distributed

from headsmith_shared.storage.filesystem import Storage
from headsmith_trainer.data.rows import PreferenceRows, cut
from headsmith_trainer.training.step import Learner

_FILE = "data/reference.safetensors"


@torch.no_grad()
def set_reference(
    splits: dict[str, PreferenceRows], learner: Learner, storage: Storage, *, is_resumed: bool
) -> None:
    """Give each split its reference margins, [pairs]. Only a new run has the model to measure."""
    if is_resumed:
        for name, margins in load(storage.read(_FILE)).items():
            splits[name].reference = margins
        return
    network, group = learner.network.eval(), learner.group
    for rows in splits.values():
        margins = torch.zeros(len(rows), device=group.device)
        parts = cut(rows.by_length(np.arange(len(rows))), learner.pace.micro_batch_size)
        for part in parts[group.rank :: group.size]:
            with learner.autocast():
                margins[part] = rows.batch(part).margins(network)[0]
        if group.size > 1 and len(rows):
            distributed.all_reduce(margins)
        rows.reference = margins.cpu()
    if group.is_rank_zero:
        storage.write(_FILE, save({name: rows.reference for name, rows in splits.items()}))

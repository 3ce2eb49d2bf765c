"""Lets the workers on one machine form their process group through a file.

torch's default TCP rendezvous listens on every interface and looks up its callers in DNS.
"""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed


@dataclass
class FileRendezvousConfig(TorchConfig):
    """A Ray Train configuration whose workers meet through a file in `folder`."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    """The Ray Train backend that starts torch.distributed with a file rendezvous."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        path = Path(backend_config.folder, secrets.token_hex())  # Each restart needs a new file.
        size = len(worker_group)
        joined = [
            worker_group.execute_single_async(rank, _join, backend_config, path, rank, size)
            for rank in range(size)
        ]
        ray.get(joined)


def _join(config: TorchConfig, path: Path, rank: int, size: int) -> None:
    timeout = timedelta(seconds=config.timeout_s)  # NCCL's own is shorter than a long validation.
    distributed.init_process_group(config.backend, f"file://{path}", timeout, size, rank)

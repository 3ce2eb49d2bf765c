"""Workers on one machine find each other through a file.

torch's usual meeting point listens on every interface, and asks the name server about its callers.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed


@dataclass
class FileRendezvousConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        path = Path(backend_config.folder, secrets.token_hex())  # A new one for each restart.
        size = len(worker_group)
        joined = [
            worker_group.execute_single_async(rank, _join, backend_config.backend, path, rank, size)
            for rank in range(size)
        ]
        ray.get(joined)


def _join(backend: str, path: Path, rank: int, size: int) -> None:
    distributed.init_process_group(backend, f"file://{path}", rank=rank, world_size=size)

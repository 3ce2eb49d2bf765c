"""Capturing a function as a CUDA graph."""

from collections.abc import Callable
from weakref import WeakSet

import torch
from torch import Tensor

from headsmith_shared.freed_memory import CAPTURING

# Runs a captured function again, on whatever its input tensors hold by then.
Replay = Callable[[], Tensor]


class Recorder:
    """Captures functions as CUDA graphs. On a CPU, where the tests run, a replay is a call."""

    stream: torch.cuda.Stream

    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.type == "cuda":
            # One pool serves all the graphs, since each result is used up before the next replay.
            self._pool = torch.cuda.graph_pool_handle()
            # Freeing a graph frees the cuBLAS workspace of the stream that it was captured on
            # (pytorch/pytorch#193402), so models must not share one. torch reuses its 32 in turn.
            with CAPTURING:
                taken = {each.stream.cuda_stream for each in _RECORDERS}
                streams = (torch.cuda.Stream(device) for _ in range(32))
                self.stream = next(each for each in streams if each.cuda_stream not in taken)
                _RECORDERS.add(self)

    def record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Replay:
        if self._device.type != "cuda":
            return lambda: function(*inputs)
        # `torch.cuda.graph` is not used, since it waits for the whole device, where another model's
        # engine may be at work on its own thread.
        usual = torch.cuda.current_stream(self._device)
        self.stream.wait_stream(usual)
        with CAPTURING, torch.cuda.device(self._device), torch.cuda.stream(self.stream):
            function(*inputs)  # Libraries set themselves up on a first call, which no graph can.
            self.stream.synchronize()
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = function(*inputs)
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


_RECORDERS = WeakSet[Recorder]()  # Those of the loaded models.

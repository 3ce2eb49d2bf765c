"""Lists what a GPU would have to launch one by one, where a captured graph counts once."""

from contextlib import contextmanager

from torch.utils._python_dispatch import TorchDispatchMode

from headsmith_generator.engine.cuda.recorder import Recorder

_ONLY_ON_THE_HOST = ("lift_fresh", "detach")


class _Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.is_in_a_graph = [], False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        result = function(*args, **(kwargs or {}))
        is_free = function.is_view or name in _ONLY_ON_THE_HOST or result is (args or [0])[0]
        if not self.is_in_a_graph and (name.endswith("_") or not is_free):
            self.names.append(name)
        return result


@contextmanager
def launches_outside_graphs(monkeypatch):
    launches = _Launches()

    def record(_self, function, inputs):
        def replay():
            launches.is_in_a_graph = True
            output = function(*inputs)
            launches.is_in_a_graph = False
            launches.names.append("replay")
            return output

        return replay

    monkeypatch.setattr(Recorder, "record", record)
    with launches:
        yield launches.names

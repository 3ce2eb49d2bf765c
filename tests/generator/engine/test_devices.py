import pytest
import torch

from headsmith_generator.engine import devices
from headsmith_shared import precision
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model


@pytest.mark.parametrize(("quota", "flag", "threads"), [(2, None, 2), (128, None, 64), (2, 5, 5)])
def test_threads_keep_within_the_quota_unless_set(monkeypatch, quota, flag, threads):
    chosen = []
    monkeypatch.setattr(devices, "cpu_count", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    devices.limit_threads(flag)
    assert chosen == [threads]


@pytest.mark.parametrize(
    ("kind", "capability", "dtype"),
    [
        ("t5-1.1", (9, 0), "bfloat16"),
        ("t5-1.1", (7, 5), "float16"),
        ("gpt2", (9, 0), "float16"),
    ],
)
def test_a_gpu_is_chosen_with_the_half_precision_that_suits(
    monkeypatch, tiny_models, kind, capability, dtype
):
    network = load_model(str(tiny_models[kind])).network
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    device = devices.choose_device("auto")
    assert (str(device), precision.best_half_precision(network, device)) == ("cuda:0", dtype)


def test_an_unknown_device_or_precision_is_named():
    with pytest.raises(HeadsmithError, match="cuda:99 is not available"):
        devices.choose_device("cuda:99")
    with pytest.raises(HeadsmithError, match="not 'gpu'"):
        devices.choose_device("gpu")
    with pytest.raises(HeadsmithError, match="not 'double'"):
        precision.check_precision("double", torch.device("cpu"))
    with pytest.raises(HeadsmithError, match="int8 is for the CPU"):
        precision.check_precision("int8", torch.device("cuda"))

import pytest
import torch

from headsmith_generator.engine import devices, precision
from headsmith_shared.cpus import cpu_quota
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model

VERSION_1 = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", {"pod/cpu.max": "100000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/docker/1f", VERSION_1 | {"cpu/cpu.cfs_quota_us": "50000"}, 0.5),
        ("3:cpu,cpuacct:/", VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1"}, None),
        (None, {}, None),
    ],
)
def test_the_cpu_quota_is_read_from_either_cgroup_version(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("quota", "flag", "threads"), [(2.5, None, 2), (0.5, None, 1), (2, 5, 5)])
def test_threads_keep_within_the_quota_unless_set(monkeypatch, quota, flag, threads):
    chosen = []
    monkeypatch.setattr(devices, "cpu_quota", lambda: quota)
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

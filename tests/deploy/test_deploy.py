"""All that can be checked of deploy/ without a container engine."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import typer
import yaml
from aiohttp.test_utils import make_mocked_request

from headsmith_cli.main import app
from headsmith_generator.options import PublishOptions
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.cross_site import require_known_host
from tests.support.monitoring import MONITORING, alerts
from tests.support.places import ROOT, missing, program

DEPLOY = ROOT / "deploy"
SECRETS = ("HEADSMITH_TOKEN", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "GRAFANA_PASSWORD")


def run(name, *arguments, **options):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def leaves(command):
    children = getattr(command, "commands", {}).values()
    return [leaf for each in children for leaf in leaves(each)] if children else [command]


def require_understood(words, variables):
    """Parsed by the real command line, without running it."""
    command = root = typer.main.get_command(app)
    known = {each.envvar for leaf in leaves(root) for each in leaf.params}
    assert {name for name in variables if name.startswith("HEADSMITH_")} <= known
    if words[0] == "headsmith":
        _, *words = words
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        return command.make_context("headsmith", words).params
    return {}


@pytest.fixture(scope="module")
def manifests():
    return list(yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes")))


def pods_in(value):
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from pods_in(each)


def test_compose_needs_its_secrets_and_publishes_only_on_loopback():
    command = (
        "docker-compose",
        "--file",
        DEPLOY / "compose.yaml",
        "--env-file",
        os.devnull,
        "config",
        "--format=json",
    )
    secrets = dict.fromkeys(SECRETS, "secret")
    with pytest.raises(AssertionError, match="long random secret"):
        run(*command, env={})
    services = json.loads(run(*command, env=secrets))["services"]
    assert services.keys() == {
        "generator",
        "evaluator",
        "ray",
        "kafka",
        "postgres",
        "prometheus",
        "grafana",
    }
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        assert all(
            Path(each["source"]).exists()
            for each in service.get("volumes", ())
            if each["type"] == "bind"
        )
        if build := service.get("build"):
            assert (ROOT / build["dockerfile"]).is_file()
            require_understood(service["command"], service["environment"])
    for name in ("generator", "evaluator", "ray"):
        mounts = {each["target"]: each for each in services[name]["volumes"]}
        outbox = mounts[services[name]["environment"]["HEADSMITH_EVENT_FOLDER"]]
        assert (outbox["type"], outbox["source"]) == ("volume", "outbox")
        assert not outbox.get("read_only")
    scraped = yaml.safe_load((MONITORING / "prometheus.yml").read_text())["scrape_configs"]
    for job in scraped:
        host, port = job["static_configs"][0]["targets"][0].split(":")
        assert require_understood(services[host]["command"], {})["http_port"] == int(port)


def test_the_manifests_fit_their_schemas(manifests):
    def closed(schema):
        """A custom resource's schema lets a misspelt field pass."""
        if isinstance(schema, dict):
            shut = (
                {"additionalProperties": False}
                if isinstance(schema.get("properties"), dict)
                else {}
            )
            return shut | {key: closed(each) for key, each in schema.items()}
        return schema

    for each in manifests:
        if each["kind"] != "RayCronJob":
            kubernetes_validate.validate(each, "1.33", strict=True)
    if not (path := ROOT / ".tools/ray.io_raycronjobs.yaml").exists():
        missing("KubeRay's schema")
    [version] = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    [retrain] = (each for each in manifests if each["kind"] == "RayCronJob")
    jsonschema.validate(retrain, closed(version["schema"]["openAPIV3Schema"]))


def test_the_manifests_agree_with_each_other_and_with_the_product(manifests):
    [settings] = (each for each in manifests if each["kind"] == "ConfigMap")
    [retrain] = (
        each["spec"]["jobTemplate"]["spec"] for each in manifests if each["kind"] == "RayCronJob"
    )
    require_understood(shlex.split(retrain["entrypoint"].split("&&")[-1]), settings["data"])
    assert (
        f"\nray=={retrain['rayClusterSpec']['rayVersion']}\n"
        in (ROOT / "constraints.txt").read_text()
    )
    pods = list(pods_in(manifests))
    assert len(pods) == 4
    for pod in pods:
        [container] = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["image"].endswith(":0.1.0")
        for each in container.get("envFrom", ()):
            assert each["configMapRef"]["name"] == settings["metadata"]["name"]
        variables = {each["name"]: each for each in container.get("env", ())}
        assert all(
            "valueFrom" in variables[name]
            for name in variables.keys() & {"HEADSMITH_TOKEN", "PGPASSWORD"}
        )
        if "command" in container:
            has_gpu = "nvidia.com/gpu" in container["resources"]["limits"]
            assert has_gpu == (variables.get("HEADSMITH_DEVICE", {}).get("value") == "cuda")
            flags = require_understood(container["command"], variables)
            ports = [each["containerPort"] for each in container["ports"]]
            assert ports == [flags["port"], flags["http_port"]]
            assert container["readinessProbe"]["grpc"]["port"] == flags["port"]


def test_all_generators_and_evaluators_share_an_outbox_that_outlives_them(manifests):
    [settings] = (each["data"] for each in manifests if each["kind"] == "ConfigMap")
    by_name = {
        (each["kind"], each["metadata"]["name"]): each["spec"]
        for each in manifests
        if "spec" in each
    }
    for service in ("generator", "evaluator"):
        pod = by_name["Deployment", f"headsmith-{service}"]["template"]["spec"]
        mounts = {each["mountPath"]: each for each in pod["containers"][0]["volumeMounts"]}
        mount = mounts[settings["HEADSMITH_EVENT_FOLDER"]]
        assert not mount.get("readOnly")
        [volume] = (each for each in pod["volumes"] if each["name"] == mount["name"])
        assert volume["persistentVolumeClaim"] == {"claimName": "headsmith-outbox"}
    claim = by_name["PersistentVolumeClaim", "headsmith-outbox"]
    assert claim["accessModes"] == ["ReadWriteMany"]
    room = int(claim["resources"]["requests"]["storage"].removesuffix("Gi")) * 2**30
    assert room > PublishOptions.buffer_bytes


@pytest.mark.parametrize("service", ["headsmith-generator", "headsmith-evaluator"])
def test_a_service_answers_to_each_of_its_names_in_the_cluster(manifests, service, monkeypatch):
    [pod] = pods_in([each for each in manifests if each["metadata"]["name"] == service])
    [container] = pod["containers"]
    variables = {each["name"]: each for each in container["env"]}
    assert variables["POD_NAMESPACE"]["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace"
    order = list(variables)  # Kubernetes expands only the variables that come earlier.
    assert order.index("POD_NAMESPACE") < order.index("HEADSMITH_ALLOWED_HOST")
    names = variables["HEADSMITH_ALLOWED_HOST"]["value"].replace("$(POD_NAMESPACE)", "news")
    monkeypatch.setenv("HEADSMITH_ALLOWED_HOST", names)
    allowed = require_understood(container["command"], variables)["allowed_host"]

    def ask(host):
        require_known_host(make_mocked_request("GET", "/", {"Host": f"{host}:8080"}), allowed)

    for domain in ("", ".news", ".news.svc", ".news.svc.cluster.local", ".news.svc.cluster.local."):
        ask(service + domain)
    with pytest.raises(HeadsmithError, match="--allowed-host"):
        ask(f"{service}.example.org")


def test_the_systemd_units_start_services_that_find_each_other():
    flags = {}
    for name in ("generator", "evaluator"):
        unit = configparser.ConfigParser()
        unit.read_string((DEPLOY / f"systemd/headsmith-{name}.service").read_text())
        service = unit["Service"]
        executable, *words = shlex.split(service["ExecStart"])
        assert [Path(executable).name, *words[:2]] == ["headsmith", "serve", name]
        flags[name] = require_understood(["headsmith", *words], {})
        assert service["Environment"] == f"HEADSMITH_HOME=/var/lib/{service['StateDirectory']}"
        assert int(service["TimeoutStopSec"]) > flags[name]["grace_seconds"]
    assert flags["generator"]["evaluator"] == f"127.0.0.1:{flags['evaluator']['port']}"
    assert flags["evaluator"]["generator"] == f"127.0.0.1:{flags['generator']['port']}"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("name", ["headsmith-generator.service", "headsmith-evaluator.service"])
def test_systemd_accepts_the_units(name, tmp_path):
    unit = (DEPLOY / "systemd" / name).read_text()
    # It requires the program to exist.
    (tmp_path / name).write_text(unit.replace("/opt/headsmith/bin/headsmith", sys.executable))
    command = ["systemd-analyze", "verify", tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert name not in done.stderr  # A misspelt key is only a warning.


def test_each_alert_is_quiet_in_health_and_fires_on_its_fault(tmp_path):
    generate = 'headsmith_requests_total{method="Generate", code="%s"}'
    bucket = 'headsmith_request_seconds_bucket{method="Generate", le="%s"}'
    steady, rising = "0x60", "0+100x60"
    faults = {  # The series, its values in health, and those of the fault.
        "GeneratorDown": ('up{job="headsmith-generator"}', "1x60", steady),
        "CallsFailing": (generate % "INTERNAL", "0+1x60", rising),
        "Overloaded": (generate % "RESOURCE_EXHAUSTED", steady, rising),
        "Slow": (bucket % "4", rising, steady),
        "ModelNotServed": ("headsmith_model_behind", steady, "1x60"),
        "StyleNotServed": ("headsmith_style_behind", steady, "1x60"),
        "EventsLost": ("headsmith_events_dropped_total", "5x60", rising),
        "EventBacklog": ('headsmith_oldest_event_seconds{sink="own"}', "120x60", "0+60x60"),
        "OutboxFailing": ("headsmith_outbox_errors_total", "5x60", rising),
        "EvaluatorDown": ('up{job="headsmith-evaluator"}', "1x60", steady),
        "DatabaseDown": ("headsmith_database_up", "1x60", steady),
        "KafkaDown": ("headsmith_kafka_connected", "1x60", steady),
        "EventsLate": ("headsmith_consumer_lag", "50x60", "20000x60"),
        "BadEvents": ('headsmith_events_total{result="set_aside"}', "3x60", rising),
        "RetrainFailed": ("headsmith_retrain_failed", steady, "1x60"),
        # The test's clock starts at 0, so a retrain that is overdue ended before that.
        "RetrainOverdue": ("headsmith_retrain_ended_timestamp_seconds", steady, "-700000x60"),
    }
    assert [f"Headsmith{name}" for name in faults] == [each["alert"] for each in alerts()]
    always = {generate % "OK": rising, bucket % "8": rising, bucket % "+Inf": rising}
    tests = []
    for name in (None, *faults):
        series = always | {
            each: bad if key == name else good for key, (each, good, bad) in faults.items()
        }
        firing = [{"labels": f'{{alertname="Headsmith{name}"}}', "value": 1}] if name else []
        check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m"}
        tests.append(
            {
                "interval": "1m",
                "input_series": [
                    {"series": each, "values": values} for each, values in series.items()
                ],
                "promql_expr_test": [check | {"exp_samples": firing}],
            }
        )
    summary = "The oldest event for the generators' own sink has waited 30m 0s. Their logs say why."
    backlog = {
        "exp_labels": {"severity": "warning", "sink": "own"},
        "exp_annotations": {"summary": summary},
    }
    tests[1 + list(faults).index("EventBacklog")]["alert_rule_test"] = [
        {"alertname": "HeadsmithEventBacklog", "eval_time": "30m", "exp_alerts": [backlog]}
    ]
    (tmp_path / "tests.yml").write_text(
        yaml.safe_dump({"rule_files": [str(MONITORING / "alerts.yml")], "tests": tests})
    )
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.yml")
    assert "SUCCESS" in run("promtool", "check", "config", MONITORING / "prometheus.yml")

"""A real Prometheus on loopback, with deploy/'s configuration and rules."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tests.support.places import ROOT, program
from tests.support.processes import free_port, until

MONITORING = ROOT / "deploy/monitoring"


def alerts():
    return yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]


def panel_queries():
    panels = json.loads((MONITORING / "grafana/dashboards/headsmith.json").read_text())["panels"]
    return [
        each["expr"].replace("$__rate_interval", "5m")
        for panel in panels
        for each in panel["targets"]
    ]


@contextmanager
def prometheus(folder, **addresses):
    """Yields a function from a query to its series. The keywords stand in for the host names."""
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(MONITORING / each) for each in config["rule_files"]]
    for job in config["scrape_configs"]:
        [static] = job["static_configs"]
        static["targets"] = [addresses[each.partition(":")[0]] for each in static["targets"]]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': expression})}") as answer:
            return json.load(answer)["data"]["result"]

    def is_ready():
        with suppress(OSError):
            return query("1")

    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
    command += [f"--web.listen-address={address}", "--log.level=error"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            until(is_ready)
            yield query
        finally:
            process.kill()

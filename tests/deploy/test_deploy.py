import json
import os
import re
import ssl
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
import yaml
from websockets.sync.client import connect

from benchmarks.common import eventually
from benchmarks.gate import Deployment
from phrasebar.cli.local.processes import PHRASEBAR, child, embedded_redis, free_port, wait_for_line
from phrasebar.client import Client, Tls
from phrasebar.policy.policy import REFERENCE
from phrasebar.server.security.writer_tokens import mint
from phrasebar.store.registry_io import update_registry
from phrasebar.trainer.simulation.writers import Writer
from tests.corpus import reviews
from tests.support import ROOT, listening, make_certificate, program, result, scrape

DEPLOY = ROOT / "deploy"
MANIFESTS = [
    DEPLOY / "kubernetes" / name
    for name in yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
]
GATEWAY = DEPLOY / "kubernetes/gateway.yaml"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_fire_and_each_has_a_runbook():
    check(program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    check(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    for text in (
        (DEPLOY / "prometheus/alerts.test.yml").read_text(),
        (ROOT / "docs/runbook.md").read_text(),
    ):
        assert set(re.findall(r"Phrasebar[A-Z]\w+", text)) == {rule["alert"] for rule in RULES}


def test_compose_and_kubernetes_files_are_valid():
    check(
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        "vendor.compose-spec",
        *DEPLOY.glob("compose*.yaml"),
    )
    check(sys.executable, "-m", "kubernetes_validate", "--strict", *MANIFESTS, GATEWAY)
    assert sum("build" in service for service in COMPOSE.values()) == 1  # or they race for its tag


def test_the_neural_deployment_prepares_the_network_where_the_server_looks(network, tmp_path):
    pod = yaml.safe_load((DEPLOY / "kubernetes-neural/server.yaml").read_text())["spec"]["template"]
    (preparing,), (serving,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    first, second = ({v["name"]: v["value"] for v in c["env"]} for c in (preparing, serving))
    assert second == first | {"PHRASEBAR_NEURAL": preparing["args"][-1]}
    env = os.environ | dict.fromkeys(first, str(tmp_path))
    assert result(*preparing["args"][:-1], network, env=env)["file"].startswith(str(tmp_path))


def commands(source):
    if source == "compose":
        added = yaml.safe_load((DEPLOY / "compose.gateway.yaml").read_text())["services"]
        services = (COMPOSE | added).values()
        return [
            service["command"] for service in services if service["image"].startswith("phrasebar")
        ]
    specs = [
        document.get("spec", {})
        for path in (*MANIFESTS, GATEWAY)
        for document in yaml.safe_load_all(path.read_text())
    ]
    pods = [spec.get("jobTemplate", {}).get("spec", spec).get("template") for spec in specs]
    return [pod["spec"]["containers"][0]["args"] for pod in pods if pod]


@pytest.mark.parametrize("source", ["compose", "kubernetes"])
def test_their_commands_run(source, model, tmp_path, stack, monkeypatch):
    """With mounts replaced by local files, and public addresses by loopback."""
    password = "ab/cd+ef==@%41"
    redis = stack.enter_context(embedded_redis(tmp_path / "redis", "--requirepass", password))
    for name, value in COMPOSE["server"]["environment"].items():
        value = re.sub(r"\$\{REDIS_PASSWORD.*?}", password, value)
        monkeypatch.setenv(name, value.replace("redis:6379", redis.address[8:]))
    cert, _ = make_certificate(tmp_path / "tls")
    (tmp_path / "ca.crt").write_bytes(cert.read_bytes())
    for name in ("keys", "writer-keys", "tokens"):
        (tmp_path / name).write_text(secret := "s" * 32)

    addresses = {}

    def localised(argument):
        argument = re.sub(r"\$\{ORIGIN.*", "https://app.example.com", argument)
        argument = re.sub(r"[a-z]+:50051", lambda _: addresses["serve"], argument)
        argument = re.sub(r"=(/run)?/secrets|=(?=/archive)", f"={tmp_path}", argument)
        return re.sub(
            r"0\.0\.0\.0:\d+", "127.0.0.1:0", argument.replace("/models/live.model", str(model))
        )

    signs = {
        "serve": '"serving"',
        "archive": None,
        "train": "nothing_to_do",
        "gateway": '"serving"',
    }
    assert [command[0] for command in commands(source)] == list(signs)
    for command in commands(source):
        process = stack.enter_context(
            child([*PHRASEBAR, *map(localised, command)], log := tmp_path / command[0].upper())
        )
        if command[0] == "archive":
            eventually((tmp_path / "archive/archive.json").exists)
            continue
        line = wait_for_line(process, log, lambda line, sign=signs[command[0]]: sign in line)
        if command[0] == "serve":
            tls = Tls(cert) if source == "kubernetes" else None
            with Client(json.loads(line)["listen"], tls=tls, token=secret, deadline=10) as client:
                assert client.suggest("").suggestions
            addresses["serve"] = json.loads(line)["listen"]
        if command[0] == "gateway":
            trust = ssl.create_default_context(cafile=cert) if source == "kubernetes" else None
            url = f"{'wss' if trust else 'ws'}://{json.loads(line)['listen']}"
            with connect(url, ssl=trust, origin="https://app.example.com", proxy=None) as socket:
                for frame in ({"token": mint(secret, "writer", 60)}, {"suggest": {}}):
                    socket.send(json.dumps(frame))
                    answer = json.loads(socket.recv(10))
                assert answer["suggest"]["suggestions"]


def test_prometheus_answers_every_dashboard_query(
    model, lexicon, network, held_out, store, start_server, archive, tmp_path, stack, monkeypatch
):
    server = start_server("--neural", network)
    (keys := tmp_path / "writer-keys").write_text(key := "k" * 32)
    options = ("--writer-key-file", keys, "--server", server.address)
    gateway = stack.enter_context(listening(["gateway", *options], tmp_path / "gateway.log"))
    scrapes = [
        {"job_name": job, "scrape_interval": "500ms", "static_configs": [{"targets": [of.metrics]}]}
        for job, of in (("phrasebar", server), ("phrasebar-gateway", gateway))
    ]
    (tmp_path / "config.yml").write_text(yaml.safe_dump({"scrape_configs": scrapes}))
    address = f"127.0.0.1:{free_port()}"
    flags = {
        "config.file": tmp_path / "config.yml",
        "storage.tsdb.path": tmp_path / "tsdb",
        "web.listen-address": address,
    }
    process = stack.enter_context(
        child(
            [program("prometheus"), *(f"--{k}={v}" for k, v in flags.items())],
            log := tmp_path / "prometheus.log",
        )
    )
    wait_for_line(process, log, lambda line: "Server is ready" in line)

    def values(query):
        query = query.replace("$__rate_interval", "2m").replace("$model", "default")
        form = urllib.parse.urlencode({"query": query})
        with urllib.request.urlopen(f"http://{address}/api/v1/query?{form}") as reply:
            return [
                series["value"][1]
                for series in json.load(reply)["data"]["result"]
                if series["value"][1] != "NaN"
            ]

    def type_in_a_browser():
        with connect(f"ws://{gateway.address}", proxy=None) as socket:
            for frame in ({"token": mint(key, "writer", 60)}, {"suggest": {}}, {"refused": {}}):
                socket.send(json.dumps(frame))
                socket.recv(10)

    type_in_a_browser()
    eventually(lambda: values("phrasebar_redis_up") and values("phrasebar_gateway_refusals_total"))
    type_in_a_browser()
    result("simulate", held_out, "--model", model, "--server", server.address, "--bars", 50)
    update_registry(store, lambda state: state.publishing(REFERENCE, {}, by_trainer=True))
    monkeypatch.setattr(Deployment, "WRITERS", 300)
    writers = Deployment(lexicon, reviews(100), Writer(lexicon, "long-words"), store, archive, 0)
    writers.night(900, objective="paper")
    eventually(lambda: values('phrasebar_job_figure{figure="gain"}'))
    panels = json.loads((DEPLOY / "grafana/dashboards/phrasebar.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert len(queries) > 20
    assert [query for query in queries if not values(query)] == []
    assert set(re.findall(r"phrasebar_\w+", str(RULES))) <= set(
        re.findall(r"phrasebar_\w+", scrape(server) + scrape(gateway))
    )

"""Probes, and a real Prometheus that scrapes a server and a gateway."""

import asyncio
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlencode

import pytest
import torch
import yaml

from certificates import certify
from deployment import (
    DEPLOY,
    alerts,
    autoscaler_query,
    dashboard_queries,
    load,
    pod,
    rendered,
    run,
    running,
)
from fleet import ROOT, Link, Process, RawCall, command, eventually, free_port, sweeps
from sweepzip import Client, Tls
from sweepzip_server import metrics, monitor
from sweepzip_server.workers import __main__ as worker
from sweepzip_server.workers.messages import Answer, Mailbox, Setup
from sweepzip_server.workers.process import WorkerProcess


def get(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_pods_probes_pass_under_its_settings_and_follow_the_workers(launch, tmp_path):
    secrets = {
        "/secrets/tls/tls.crt": "server.crt",
        "/secrets/tls/tls.key": "server.key",
        "/secrets/access/client-ca.crt": "ca.crt",
        "/secrets/access/token.pub": "token.pub",
    }
    authority = certify(tmp_path, "ca")
    for name in ("server", "car"):
        certify(tmp_path, name, authority)
    command("keygen", tmp_path / "token")
    settings = {
        name: secrets.get(value, value.replace("0.0.0.0", "127.0.0.1"))
        for name, value in rendered("cpu")["ConfigMap"]["data"].items()
    }
    server = launch(env=settings)
    token = command("token", "--signing-key=token", "--vehicle=car", "--allow=write", cwd=tmp_path)
    tls = Tls(*(tmp_path / name for name in ("ca.crt", "car.crt", "car.key")))
    with server.client(tls=tls, token=token.stdout) as client:
        assert len(list(client.compress(sweeps(2), "car"))) == 2

    def probes():
        (container,) = pod("cpu")["containers"]
        asked = [
            container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")
        ]
        assert {probe["port"] for probe in asked} == {"metrics"}
        answers = [get(server.metrics_port, probe["path"]) for probe in asked]
        assert not any(b"sweepzip_" in body for _, body in answers), "that path is not a probe"
        docker = subprocess.run(
            [sys.executable, DEPLOY / "image/sweepzip-ready"],
            env={"SWEEPZIP_METRICS_LISTEN": f"0.0.0.0:{server.metrics_port}"},
        )
        return [status for status, _ in answers], docker.returncode

    assert probes() == ([200, 200, 200], 0)
    (first,) = server.workers()
    os.kill(first, signal.SIGKILL)
    (second,) = eventually(lambda: [pid for pid in server.workers() if pid != first])
    eventually(lambda: "sweepzip_server.workers" in Path(f"/proc/{second}/cmdline").read_text())
    os.kill(second, signal.SIGSTOP)  # Any sooner, and the server would still be inside vfork.
    try:
        assert probes() == ([503, 503, 200], 1)
    finally:
        os.kill(second, signal.SIGKILL)


def test_liveness_fails_while_the_event_loop_is_stuck(monkeypatch):
    async def block_while_probing():
        port, answers = monitor.Monitor("127.0.0.1:0", lambda: True).port, []
        assert (await asyncio.to_thread(get, port, "/livez"))[0] == 200
        monkeypatch.setattr(monitor, "_STUCK_S", 0.05)
        probe = threading.Thread(target=lambda: answers.append(get(port, "/livez")[0]))
        probe.start()
        probe.join()
        await asyncio.sleep(0.01)
        return answers

    assert asyncio.run(block_while_probing()) == [503]


def test_gpu_memory_travels_from_torch_to_the_metrics(monkeypatch):
    """With stand-ins for a GPU and for the worker's process."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", {1: (3 << 30, 8 << 30)}.get)
    assert worker.gpu_memory(Setup((), (), "cpu")) is None

    async def hear():
        reader, mailbox = asyncio.StreamReader(), Mailbox(os.memfd_create("test"))
        answer = Answer(gpu_memory=worker.gpu_memory(Setup((), (), "cuda:1")))
        reader.feed_data(mailbox.post(answer))
        await WorkerProcess(Mock(), reader, Mock(), mailbox).ask("setup", None)

    asyncio.run(hear())
    gauges = (metrics.gpu_memory_used, metrics.gpu_memory_limit)
    assert [gauge.collect()[0].samples[0].value for gauge in gauges] == [5 << 30, 8 << 30]


@pytest.fixture(scope="module")
def nodes(server, tmp_path_factory):
    """A server and a gateway that have each done a little of everything."""
    with Link(server.address) as link:
        gateway = Process("gateway", tmp_path_factory.mktemp("gateway"), upstream=link.address)
        gateway.start()
        try:
            link.up = False
            with RawCall(gateway, "watched") as call:
                call.send(sweeps(3))
                call.until("stalled")
                link.up = True
                call.finish()
            with Client(server.address) as client:
                assert len(list(client.retrieve("watched"))) == 3
                client.delete("watched")
            yield server, gateway
        finally:
            gateway.stop()


@pytest.fixture(scope="module")
def query(nodes, tmp_path_factory):
    """Prometheus with the cluster's configuration, but told of its pods by a list."""
    home, port = tmp_path_factory.mktemp("prometheus"), free_port()
    config = load("prometheus/kubernetes.yml")
    (job,) = config["scrape_configs"]
    del job["kubernetes_sd_configs"]
    job["scrape_interval"] = "200ms"
    job["static_configs"] = [
        {
            "targets": [f"127.0.0.1:{node.metrics_port}"],
            "labels": {
                "__meta_kubernetes_namespace": "sweepzip",
                "__meta_kubernetes_pod_name": node.kind,
                "__meta_kubernetes_pod_label_app_kubernetes_io_name": "sweepzip",
                "__meta_kubernetes_pod_container_port_name": "metrics",
            },
        }
        for node in nodes
    ]
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    (home / "prometheus.yml").write_text(yaml.safe_dump(config))

    def query(expression):
        status, body = get(port, f"/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, (expression, body)
        return json.loads(body)["data"]["result"]

    def scraped():
        with suppress(ConnectionError):
            ready = get(port, "/-/ready")[0] == 200
            return ready and len(query("count_over_time(sweepzip_live_streams[5m]) > 2")) == 2

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with running("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}", cwd=home):
        eventually(scraped)
        yield query


def test_promtool_finds_nothing_wrong_with_the_metrics(nodes):
    for node in nodes:
        run("promtool", "check", "metrics", input=node.metrics_text())
        assert "watched" not in node.metrics_text()
    assert nodes[0].metric("worker_memory_bytes") > 100 << 20


def test_every_query_runs_and_asks_for_series_and_labels_that_exist(query):
    expressions = [*dashboard_queries(), *(rule["expr"] for rule in alerts()), autoscaler_query()]
    assert len(expressions) > 50
    for expression in expressions:
        query(expression)
        groups = re.findall(r"by \(([^)]*)\)", expression)
        selectors = re.findall(r"\b(?:sweepzip_\w+|process_\w+|up)\b(?:\{[^}]*\})?", expression)
        assert selectors or expression.startswith("count(ALERTS")
        labels = set()
        for selector in selectors:
            series = query(selector)
            assert series, f"nothing matches {selector}"
            labels |= series[0]["metric"].keys()
        assert set(re.findall(r"\w+", " ".join(groups))) <= labels, expression


def test_healthy_nodes_set_off_no_alert_about_their_state(query):
    assert [each["metric"]["pod"] for each in query(autoscaler_query())].count("serve") == 1
    for rule in alerts():
        if "[" not in rule["expr"]:  # Those over time would see what other tests do to the server.
            assert not query(rule["expr"]), rule["alert"]


def test_the_docs_list_exactly_the_metrics_that_exist(nodes):
    exported = set(re.findall(r"^# TYPE sweepzip_(\w+)", nodes[0].metrics_text(), re.MULTILINE))
    page = (ROOT / "docs/monitoring.md").read_text()
    table = page.partition("## Metrics")[2].partition("\n## ")[0]
    cells = " ".join(line.split("|")[1] for line in table.splitlines() if line.startswith("| `"))
    assert set(re.findall(r"`(\w+)`", cells)) == exported

"""The local stack, the deployment files, and a broker that wants TLS and a password."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.request import urlopen

import pytest
from services_rig import scratch, until

from streamer.checks import planted
from streamer.errors import SettingsError
from streamer.services import broker as kafka
from streamer.services import exchange
from streamer.services.servers import Kafka, free_port
from streamer.settings import Settings, validated

ROOT = Path(__file__).parents[2]


def test_the_stack_serves_a_round_and_stops_on_ctrl_c(installed, streamer, written):
    citations, ports = planted(310), (free_port(), free_port(), free_port())
    command = [sys.executable, "-m", "streamer", "serve", "stack", "é stack"]
    command += [f"--kafka-port={ports[0]}", f"--postgres-port={ports[1]}", f"--api-port={ports[2]}"]
    with scratch() as folder, (folder / "log").open("w") as log:
        env = os.environ | {"STREAMER_MEMORY": "60MB"}
        stack = subprocess.Popen(command, cwd=folder, stderr=log, env=env)
        try:
            until(lambda: stack.poll() is not None or "Ctrl-C" in (folder / "log").read_text())
            assert stack.poll() is None, (folder / "log").read_text()
            env |= {"STREAMER_CONFIG": str(folder / "é stack" / "streamer.toml")}
            streamer("push", written("history", citations[:300]), env=env)
            streamer("push", written("week", citations[300:]), "--test-set=week", env=env)
            submission = streamer("collect", "week", "--timeout=180", env=env).stdout
            assert len(json.loads(submission)["documents"]) == 10
            with urlopen(f"http://127.0.0.1:{ports[2]}/api/drift/quality") as reply:
                assert json.load(reply)
        finally:
            stack.send_signal(signal.SIGINT)
            assert stack.wait(120) == 0
        assert (folder / "log").read_text().count('"stopped"') == 3
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_the_deployment_files_name_real_settings_and_only_loopback_ports():
    validated(Settings, tomllib.loads((ROOT / "deploy/streamer.example.toml").read_text()))
    compose = (ROOT / "docker-compose.yml").read_text()
    named = re.findall(r"STREAMER_(\w+): (.+)", compose)
    assert validated(Settings, {key.lower(): value for key, value in named}).health_port == 9410
    assert set(re.findall(r'ports: \["([^:]+):', compose)) == {"127.0.0.1"}


@pytest.mark.parametrize(
    "settings",
    [
        {"kafka_sasl_password": "never sent in the clear by mistake"},
        {"kafka_security_protocol": "SASL_SSL"},
        {"kafka_security_protocol": "SSL", "kafka_ssl_cafile": "absent.pem"},
        {"kafka_ssl_cafile": "ignored.pem"},
        {"kafka_brokers": "localhost:port"},
    ],
)
def test_kafka_settings_that_do_not_fit_are_refused(settings):
    with pytest.raises(SettingsError, match="kafka_"):
        kafka.Broker(Settings(**settings))


def test_tls_and_sasl(installed, tmp_path, monkeypatch):
    key, certificate, both = (tmp_path / name for name in ("key", "certificate", "both.pem"))
    subject = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
    request = "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    server, address = Kafka(tmp_path / "kafka"), f"127.0.0.1:{free_port()}"
    server.properties["listeners"] += f",SASL_SSL://{address}"
    server.properties["listener.security.protocol.map"] += ",SASL_SSL:SASL_SSL"
    server.properties |= {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_me="right";'
        ),
    }
    settings = {
        "kafka_brokers": address,
        "kafka_security_protocol": "SASL_SSL",
        "kafka_sasl_username": "me",
        "kafka_sasl_password": "right",
        "kafka_ssl_cafile": certificate,
        "kafka_ssl_certfile": certificate,
        "kafka_ssl_keyfile": key,
    }

    def push(**changes):
        return exchange.push(kafka.Broker(Settings(**settings | changes)), planted(3), print)

    with server:
        assert push() == 3
        monkeypatch.setattr(kafka, "REQUEST_MS", 3_000)
        with pytest.raises(kafka.BrokerError, match="password"):
            push(kafka_sasl_password="wrong")
        with pytest.raises(kafka.BrokerError, match="certificate verify failed"):
            push(kafka_ssl_cafile=None)

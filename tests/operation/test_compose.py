"""The compose file as Compose reads it, and its commands as plain processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tests.fixtures.sites import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose: run .ci/services")
DOMAIN = "news.example.org"


def run_compose_config(*flags, **variables):
    file = Path(__file__).parents[2] / "docker-compose.yml"
    command = ["docker-compose", "--file", file, "--env-file", os.devnull, *flags, "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)


def get_services(*flags, **variables):
    return json.loads(run_compose_config(*flags, POSTGRES_PASSWORD="made-up", **variables).stdout)["services"]


def test_compose_has_no_default_secret_and_binds_only_loopback():
    assert "POSTGRES_PASSWORD in .env" in run_compose_config().stderr
    all_services = get_services()
    assert [port["host_ip"] for service in all_services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert all("healthcheck" in service for service in all_services.values())


def test_compose_commands_run_healthy_site_behind_tls(cluster):
    all_services = get_services("--profile", "https", NEWSJURY_DOMAIN=DOMAIN)
    assert DOMAIN in all_services["https"]["command"]
    site_services = {name: service for name, service in all_services.items() if "build" in service}
    servers = {name: cluster.env[name] for name in ("DATABASE_URL", "REDIS_URL")}
    cluster.env |= {**site_services["web"]["environment"], **servers, "NEWSJURY_LOG_FORMAT": "json"}
    del cluster.env["DJANGO_ALLOW_ASYNC_UNSAFE"]
    assert "no issues (2 silenced)" in cluster.run("check", "--deploy")

    def localize_command(arguments):
        replacements = {"8000": str(cluster.port), "0.0.0.0": "127.0.0.1", "$$": "$"}
        for old, new in replacements.items():
            arguments = [argument.replace(old, new) for argument in arguments]
        return arguments

    def is_healthy(kind, command, data_directory):
        line = [sys.executable, *command[1:]] if kind == "CMD" else ["sh", "-c", *command]
        environment = {**cluster.env, "NEWSJURY_HOME": str(data_directory), "no_proxy": "*"}
        return subprocess.run(line, env=environment, capture_output=True).returncode == 0

    checks = []
    for service in site_services.values():
        kind, *command = localize_command(service["healthcheck"]["test"])
        checks.append((kind, command, cluster.directory / f"machine-{len(cluster.processes)}"))
        assert not is_healthy(*checks[-1])
        cluster.start_isolated(*localize_command(service["command"][1:]))
    wait_until(lambda: all(is_healthy(*check) for check in checks))
    assert f"https://{DOMAIN}/setup/" in cluster.log

    def get_login_page(**headers):
        return cluster.http.get(f"{cluster.url}/login/", headers=headers, allow_redirects=False)

    page = get_login_page(Host=DOMAIN, **{"X-Forwarded-Proto": "https"})
    assert (page.status_code, "Secure" in page.headers["Set-Cookie"]) == (200, True)
    assert {"Strict-Transport-Security", "Content-Security-Policy"} <= set(page.headers)
    assert get_login_page(Host=DOMAIN).headers["Location"] == f"https://{DOMAIN}/login/"
    cluster.add_project()
    cluster.wait_for_job(cluster.enqueue_job())
    lines = [json.loads(line) for line in cluster.log.splitlines() if line.startswith("{")]
    assert [line for line in lines if line["level"] == "ERROR"] == []
    assert get_login_page(Host="other.example.org").status_code == 400

"""docker-compose.yml without a Docker engine: its own commands and environment run natively, on real PostgreSQL."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from kithrec.benchmark.installation import find_free_port
from tests.faults.deployments import USERS
from tests.faults.postgres import find_postgres_program, run_private_cluster
from tests.servers import START_TIMEOUT_SECONDS, Client, wait_until

ROOT = Path(__file__).parents[2]
MINIMAL_ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}


@pytest.fixture(scope="module")
def services():
    """The services as Docker Compose itself reads them, which also validates the file."""
    compose = shutil.which("docker-compose") or pytest.skip("docker-compose is not on PATH")
    command = [compose, "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(
        subprocess.run(command, cwd=ROOT, env=MINIMAL_ENVIRONMENT, capture_output=True, check=True).stdout
    )["services"]


@dataclass
class Host:
    """Maps a container's mounts and addresses to local directories and ports."""

    volumes: Path
    port: int = field(default_factory=find_free_port)
    database_port: int = 0

    def translate_text(self, service, text):
        replacements = {
            "0.0.0.0": "127.0.0.1",
            "8000": self.port,
            "5432": self.database_port,
            "@database": "@127.0.0.1",
        }
        replacements["$$"] = "$"
        for volume in service["volumes"]:
            replacements[volume["target"]] = self.volumes / volume["source"]
            replacements[volume["target"]].mkdir(exist_ok=True)
        return re.sub("|".join(map(re.escape, replacements)), lambda match: str(replacements[match[0]]), text)

    def build_environment(self, service):
        image_variables = dict(re.findall(r"^ENV (\w+)=(.*)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
        del image_variables["NUMBA_CACHE_DIR"]  # an empty one would compile every kernel again
        variables = image_variables | service.get("environment", {})
        return {name: self.translate_text(service, value) for name, value in variables.items()} | MINIMAL_ENVIRONMENT

    def start_process(self, service, command, **options):
        arguments = [self.translate_text(service, str(argument)) for argument in command]
        return subprocess.Popen(arguments, env=self.build_environment(service), cwd=self.volumes, text=True, **options)

    def run_command(self, service, *command):
        process = self.start_process(service, command, stdout=subprocess.PIPE)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output.strip()

    def is_healthy(self, service):
        _, name, *arguments = service["healthcheck"]["test"]
        command = [find_postgres_program(name) if name.startswith("pg_") else name, *arguments]
        return self.start_process(service, command, stderr=subprocess.DEVNULL).wait() == 0


@contextmanager
def run_database(host, service):
    """Apply the POSTGRES_* variables as the official image does."""
    variables = host.build_environment(service)
    user, password = variables["POSTGRES_USER"], Path(variables["POSTGRES_PASSWORD_FILE"]).read_text().strip()
    with run_private_cluster(user, password) as cluster:
        host.database_port = cluster.port
        server = f"postgresql://{user}:{password}@127.0.0.1:{cluster.port}/postgres"
        cluster.run_program("createdb", f"--maintenance-db={server}", variables["POSTGRES_DB"])
        yield


@contextmanager
def run_daemon(host, service):
    with host.start_process(service, service["command"]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


@contextmanager
def run_stack(host, services):
    order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in services.items()})
    with ExitStack() as stack:
        for service in map(services.get, order.static_order()):
            if "restart" not in service:
                host.run_command(service, *service["command"])
            else:
                stack.enter_context((run_daemon if "build" in service else run_database)(host, service))
            if "healthcheck" in service:
                wait_until(lambda service=service: host.is_healthy(service) or time.sleep(0.5), START_TIMEOUT_SECONDS)
        yield


def test_only_the_schedulers_image_has_torch(services):
    [default] = re.findall(r"^ARG EXTRAS=(.*)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    builds = {name: service["build"] for name, service in services.items() if "build" in service}
    extras = {name: build.get("args", {}).get("EXTRAS", default).split(",") for name, build in builds.items()}
    assert [name for name in extras if "train" in extras[name]] == ["scheduler"]


def test_the_migration_has_the_models_and_settings_of_the_services_that_wait_for_it(services):
    for name in ("service", "scheduler"):
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
        assert all(services["migrate"][key] == services[name][key] for key in ("volumes", "environment"))


def test_secrets_are_private_differ_between_installations_and_survive_a_restart(services, tmp_path_factory):
    def generate_secrets(host):
        host.run_command(services["secrets"], *services["secrets"]["command"])
        return {file.name: file.read_text() for file in (host.volumes / "secrets").iterdir()}

    first_host, second_host = Host(tmp_path_factory.mktemp("one")), Host(tmp_path_factory.mktemp("two"))
    assert generate_secrets(first_host) == generate_secrets(first_host) != generate_secrets(second_host)
    assert {file.stat().st_mode & 0o777 for file in (first_host.volumes / "secrets").iterdir()} == {0o600}


def test_the_stack_starts_empty_requires_a_key_and_trains_automatically(services, tmp_path):
    host = Host(tmp_path)
    with run_stack(host, services), Client(f"http://127.0.0.1:{host.port}", key=None) as client:
        path = f"/users/{USERS[0]}/recommendations"
        assert client.get(path).status_code == 401
        client.headers["Authorization"] = f"Bearer {host.run_command(services['service'], 'kithrec', 'key')}"
        assert client.get(path).json()["items"] == []

        host.run_command(services["service"], "kithrec", "demo", "--load")
        version = wait_until(lambda: time.sleep(0.5) or client.get(path).json()["model_version"], START_TIMEOUT_SECONDS)
        assert len(client.get(path).json()["items"]) == 10
        assert f"{version}  active" in host.run_command(services["scheduler"], "kithrec", "models", "list")

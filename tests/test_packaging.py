import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distributions, packages_distributions
from pathlib import Path

import pytest

from kithrec.settings import Settings
from tests.servers import START_TIMEOUT_SECONDS, build_environment

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def sources():
    """Each file of the product, by its name once installed."""
    for package, directory in PROJECT["tool"]["setuptools"]["package-dir"].items():
        for path in (ROOT / directory).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts and path.resolve().is_relative_to(ROOT / directory):
                yield f"{package.replace('.', '/')}/{path.relative_to(ROOT / directory)}", path


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from no more than what .dockerignore lets into the image."""
    context = tmp_path_factory.mktemp("context")
    allowed = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for name in allowed:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, context)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=context, check=True)
    with zipfile.ZipFile(next((context / "dist").glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_every_source_and_asset_under_kithrec_and_nothing_else(wheel):
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == dict(sources()).keys()


def normal(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_product_imports():
    modules = {module for _, path in sources() if path.suffix == ".py" for module in imported_by(path)}
    providers = packages_distributions()
    imported = {normal(providers[module][0]) for module in modules - sys.stdlib_module_names - {"kithrec"}}
    declared = PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["train"]
    assert imported == set(map(normal, declared))


def test_the_lock_file_pins_every_installed_library_and_contains_no_url():
    lock = (ROOT / "constraints.txt").read_text()
    pins = set(re.findall(r"^(\S+)==(\S+)", lock, re.MULTILINE))
    installed = {(normal(library.name), library.version.partition("+")[0]) for library in distributions()}
    assert {name for name, _ in installed - pins} == {"kithrec"}
    assert "/" not in lock


def test_every_file_names_the_python_of_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    assert re.fullmatch(r"3\.\d+", version)
    assert PROJECT["project"]["requires-python"] == f">={version}"
    assert set(re.findall(r"python:?(3\.\d+)", (ROOT / "Dockerfile").read_text())) == {version}
    assert f"Python {version}" in (ROOT / "README.md").read_text()


def run_without_torch(home, *arguments):
    program = "import sys; sys.modules['torch'] = None; from kithrec.cli import main; main()"
    variables = build_environment(Settings(home=home), HOME=str(home))
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=START_TIMEOUT_SECONDS)


@pytest.mark.parametrize("command", ["train", "schedule", "evaluate", "benchmark", "demo"])
def test_a_command_that_needs_torch_names_the_extra_before_any_work(tmp_path, command):
    result = run_without_torch(tmp_path, command)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: This command needs torch")
    assert "[train]" in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_other_commands_work_without_torch(tmp_path):
    for command in ("--help", "migrate", "demo --load", "export trust -", "models list", "recommend --user ana -"):
        result = run_without_torch(tmp_path, *command.split())
        assert result.returncode == 0, result.stderr

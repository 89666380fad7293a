"""The Makefile's install, with the real uv, on a stub project and on package indexes in local directories."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STUB_PROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"

[project]
name = "stub"
version = "1"
optional-dependencies = { train = ["torch"], s3 = [] }

[dependency-groups]
dev = ["pytest"]
"""


def publish_wheel(index, name, version, requirement=None):
    """Add a wheel that has only metadata to a PEP 503 index."""
    (index / name).mkdir(parents=True)
    filename, metadata = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    requires = f"Requires-Dist: {requirement}\n" if requirement else ""
    with zipfile.ZipFile(index / name / filename, "w") as wheel:
        wheel.writestr(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{metadata}/RECORD", "")
    (index / name / "index.html").write_text(f'<a href="{filename}">{filename}</a>')


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "pyproject.toml").write_text(STUB_PROJECT)
    (tmp_path / "constraints.txt").write_text("torch==2.0\ncuda==1.0\npytest==1.0\n")
    (tmp_path / "src" / "stub").mkdir(parents=True)
    (tmp_path / "src" / "stub" / "__init__.py").touch()
    publish_wheel(tmp_path / "pypi", "torch", "2.0", requirement="cuda")
    publish_wheel(tmp_path / "pypi", "cuda", "1.0")
    publish_wheel(tmp_path / "pypi", "pytest", "1.0")
    publish_wheel(tmp_path / "cpu", "torch", "2.0+cpu")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    return tmp_path


def run_make(checkout, *arguments, python=sys.executable):
    """Run make as in a shell that has activated `.venv`."""
    environment = {
        "PATH": os.pathsep.join([str(checkout / ".venv" / "bin"), str(checkout / "bin"), os.defpath]),
        "HOME": str(checkout),
        "UV_OFFLINE": "1",
        "UV_DEFAULT_INDEX": (checkout / "pypi").as_uri(),
    }
    command = [shutil.which("make"), *([f"PYTHON={python}"] if python else []), *arguments]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def install_packages(checkout, target, torch_index):
    """Return the distributions in the environment afterwards, as NAME-VERSION."""
    result = run_make(checkout, target, f"TORCH_INDEX={(checkout / torch_index).as_uri()}")
    assert result.returncode == 0, result.stderr
    return {path.stem for path in checkout.glob(".venv/lib/*/site-packages/*.dist-info")}


def test_the_cpu_build_of_torch_is_kept_and_only_the_tests_get_test_tools(checkout):
    assert install_packages(checkout, "install", "cpu") == {"stub-1", "torch-2.0+cpu"}
    assert install_packages(checkout, "install-dev", "cpu") == {"stub-1", "torch-2.0+cpu", "pytest-1.0"}


def test_torch_comes_from_pypi_when_the_cpu_index_is_unavailable(checkout):
    assert install_packages(checkout, "install", "absent") == {"stub-1", "torch-2.0", "cuda-1.0"}


@pytest.mark.parametrize(("exit_status", "expects_cpu_index"), [(0, False), (9, True)], ids=["GPU", "no GPU"])
def test_the_cpu_index_is_the_default_only_without_a_gpu(checkout, exit_status, expects_cpu_index):
    (checkout / "bin" / "nvidia-smi").write_text(f"#!/bin/sh\nexit {exit_status}\n")
    (checkout / "bin" / "nvidia-smi").chmod(0o755)
    result = run_make(checkout, "--dry-run", "install")
    assert result.returncode == 0
    assert ("/whl/cpu" in result.stdout) == expects_cpu_index


def test_an_environment_of_another_interpreter_is_replaced(checkout):
    (checkout / ".venv/lib/python3.11/site-packages/old-1.dist-info").mkdir(parents=True)
    (checkout / ".venv/pyvenv.cfg").touch()
    (checkout / ".venv/installed").touch()
    assert install_packages(checkout, "install", "cpu") == {"stub-1", "torch-2.0+cpu"}


def test_a_chosen_interpreter_is_kept_by_a_make_without_the_argument(checkout):
    install_packages(checkout, "install", "cpu")
    assert run_make(checkout, "--question", "install", python=None).returncode == 0


def test_a_missing_interpreter_is_reported_and_the_environment_is_kept(checkout):
    install_packages(checkout, "install", "cpu")
    result = run_make(checkout, "install", python="3.99")
    assert result.returncode != 0
    assert "kithrec needs Python 3.99: install it with" in result.stderr
    assert (checkout / ".venv/installed").exists()


def test_the_uv_inside_the_environment_is_not_used_to_replace_it(checkout):
    (checkout / ".venv/bin").mkdir(parents=True)
    (checkout / "bin/uv").rename(checkout / ".venv/bin/uv")
    assert ".uv/bin/uv venv" in run_make(checkout, "--dry-run", "install").stdout

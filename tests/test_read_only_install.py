"""A read-only installation and home. Permissions do not stop root, so a regular file blocks each directory instead."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kithrec
from kithrec.settings import Settings
from tests.faults.deployments import USERS, open_deployment, run_successfully
from tests.faults.deployments import run_kithrec as run_kithrec
from tests.servers import build_environment, run_server

CALL_KERNEL = """
import numpy as np
from kithrec.community.compiled import prefetch_row

prefetch_row(np.zeros((1, 1), np.float32), 0)
print(prefetch_row.stats.cache_hits.total())
"""


@pytest.fixture
def read_only_variables(tmp_path):
    """Return the environment variables that leave Numba none of its own cache directories."""
    package = tmp_path / "site-packages" / "kithrec"
    shutil.copytree(Path(kithrec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (user_home := tmp_path / "user").touch()
    paths = {"PYTHONPATH": package.parent, "HOME": user_home, "XDG_CACHE_HOME": user_home, "NUMBA_CACHE_DIR": ""}
    return {name: str(path) for name, path in paths.items()}


def test_kernels_are_cached_in_a_writable_kithrec_home(read_only_variables, tmp_path):
    settings = Settings(home=tmp_path / "home")
    command, variables = [sys.executable, "-c", CALL_KERNEL], build_environment(settings, **read_only_variables)
    cache_hits = [int(subprocess.check_output(command, env=variables)) for _ in range(2)]
    assert cache_hits == [0, 1]
    assert list((settings.home / "kernels").rglob("*.nbi"))
    assert settings.home.stat().st_mode & 0o777 == 0o700


@pytest.mark.slow
def test_a_replica_with_no_torch_and_no_writable_home_serves_the_model(read_only_variables, trained_bundle, tmp_path):
    (tmp_path / "site-packages" / "torch.py").write_text("raise ModuleNotFoundError('torch')")
    with open_deployment(Settings(home=tmp_path / "home"), trained_bundle) as deployment:
        replica = deployment.create_replica_settings(tmp_path / "user" / ".kithrec")
        # Every kernel is compiled anew, and LLVM's optimisation passes are much of that time.
        with run_server(replica, env=read_only_variables | {"NUMBA_OPT": "0"}) as server:
            page = server.get_page(USERS[0])
            assert (page["model_version"], len(page["items"])) == (deployment.registry.get_active_version(), 10)
            assert not [line for line in server.read_log_records() if line["level"] != "INFO"]


def test_models_needs_no_writable_home_and_train_names_it(trained_bundle, tmp_path):
    (tmp_path / "user").touch()
    (temporary_directory := tmp_path / "tmp").mkdir()
    with open_deployment(Settings(home=tmp_path / "home"), trained_bundle) as deployment:
        replica = deployment.create_replica_settings(tmp_path / "user" / ".kithrec")
        run_successfully(
            replica,
            "models",
            "promote",
            deployment.registry.get_active_version(),
            env={"TMPDIR": str(temporary_directory)},
        )
        result = run_kithrec(replica, "train")
    assert not list(temporary_directory.iterdir())
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert str(replica.home) in result.stderr

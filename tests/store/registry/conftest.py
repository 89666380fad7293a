import secrets

import pytest

from tests.s3 import run_s3_server


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with run_s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture(params=["directory", "s3"])
def models_url(request, tmp_path, monkeypatch):
    if request.param == "directory":
        return str(tmp_path / "odd [name]*" / "models")
    for name, value in request.getfixturevalue("s3_environment").items():
        monkeypatch.setenv(name, value)
    return f"s3://models/{secrets.token_hex(4)}/"

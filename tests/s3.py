"""A real S3-compatible server, SeaweedFS, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import s3fs

PORT_FLAGS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@contextmanager
def run_s3_server(data_directory):
    """Yield the environment variables of a server with an empty bucket named `models`."""
    weed = shutil.which("weed") or pytest.skip("SeaweedFS (`weed`) is not on PATH")
    with ExitStack() as stack:
        ports = {
            flag: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for flag in PORT_FLAGS
        }
    key, secret, url = secrets.token_hex(8), secrets.token_hex(16), f"http://127.0.0.1:{ports['-s3.port']}"
    variables = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=10MiB"]
    command += ["-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += [f"{flag}={port}" for flag, port in ports.items()]
    with (data_directory / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=data_directory, env=os.environ | variables, stdout=log, stderr=log)
    try:
        _wait_for_port(server, ports["-s3.port"], data_directory / "log")
        client = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=url, client_kwargs={"region_name": "us-east-1"})
        client.call_s3("create_bucket", Bucket="models")
        yield variables
    finally:
        server.kill()
        server.wait()


def _wait_for_port(server, port, log):
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"SeaweedFS did not start: {log.read_text()[-2000:]}")

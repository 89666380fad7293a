"""A fake `build_model`, for fast tests of the training jobs."""

import secrets
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count

from kithrec.store.records.ratings import Rating
from kithrec.training.jobs import run
from kithrec.training.torch_process import client
from tests.bundles import write_fake_bundle
from tests.stores import put_ratings


@dataclass
class FakeModelBuilder:
    """Replaces `build_model`."""

    passes: bool = True
    error: Exception | None = None
    on_call: object = lambda: None
    active: str | None = None  # the active version passed to the last call
    calls: int = 0

    def __call__(self, snapshot, output_directory, *, version, active, **_):
        self.active, self.calls = active and active.name, self.calls + 1
        self.on_call()
        if self.error:
            raise self.error
        return write_fake_bundle(output_directory, version, snapshot.log_position, self.passes)

    def install(self, monkeypatch):
        numbers = count(1)
        monkeypatch.setattr(run, "build_model", self)
        monkeypatch.setattr(client, "start_torch_process", nullcontext)
        monkeypatch.setattr(run, "create_version_id", lambda _: f"20270102T{next(numbers):06}Z")
        return self


def put_random_like(store):
    put_ratings(store, [Rating("ana", secrets.token_hex(4))])

"""Access control. A path that no pattern here matches needs the API key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hmac import compare_digest

from kithrec.service.http.problems import ProblemError

PUBLIC_PATHS = re.compile(r"/|/healthz|/readyz|/openapi\.json|/docs|/(docs|dashboard)/static/[^/]+")
RECOMMENDATION_PATHS = re.compile(
    r"/recommendations|/(users|items)/[^/]+/(recommendations|rank|trust-suggestions|similar)"
)
LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[?::1\]?)(:\d+)?", re.IGNORECASE)

Headers = Mapping[bytes, bytes]


@dataclass(frozen=True)
class BearerKeyPolicy:
    api_key: bytes = field(repr=False)
    read_key: bytes | None = field(repr=False)

    def check_request(self, path: str, headers: Headers) -> None:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if compare_digest(key, self.api_key) or PUBLIC_PATHS.fullmatch(path):
            return
        if self.read_key is None or not compare_digest(key, self.read_key):
            cause = "the key is wrong" if key else "a key is needed"
            detail = f"{cause}: send `Authorization: Bearer KEY`, with the key that `kithrec key` prints"
            raise ProblemError(401, detail, {"WWW-Authenticate": "Bearer"})
        if not RECOMMENDATION_PATHS.fullmatch(path):
            raise ProblemError(403, "the read key can only ask for recommendations")


@dataclass(frozen=True)
class LoopbackPolicy:
    """The demo's policy. It checks Host and Origin, against DNS rebinding and cross-site requests to loopback."""

    def check_request(self, path: str, headers: Headers) -> None:
        host = headers.get(b"host", b"")
        if not LOOPBACK_HOST.fullmatch(host.decode("latin-1")):
            raise ProblemError(403, "with no key, only loopback host names are served, such as localhost")
        if headers.get(b"origin", b"http://" + host) != b"http://" + host:
            raise ProblemError(403, "with no key, pages of other sites are not served")


AccessPolicy = BearerKeyPolicy | LoopbackPolicy

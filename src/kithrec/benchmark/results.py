"""The benchmark's measurements. Their field names are the keys of its JSON output."""

from dataclasses import dataclass, field

HELP, FIRST_TRAINING, NIGHTLY = "--help", "train, first", "train, after 1% new ratings"
PLAIN, MIXED_BASELINE, MIXED = "plain", "plain, in turns with the mix", "a tenth are writes"
FIRST_START, RESTART = "before the bulk changes", "after the bulk changes"
MIXED_READ_RATIO = 0.9


@dataclass(frozen=True)
class CommandTiming:
    seconds: float
    cpu_seconds: float
    peak_mb: float | None  # None if the command exited before it was sampled


@dataclass(frozen=True)
class RouteMetrics:
    per_second: float  # of the median round
    p50_ms: float
    p99_ms: float
    server_cpu_us: float  # per request; PostgreSQL's own is not counted
    client_cpu_us: float  # the load client is the bottleneck if this approaches `server_cpu_us`
    requests: int


@dataclass(frozen=True)
class ServerMetrics:
    ready_seconds: float
    one_worker_mb: float
    two_workers_mb: float


@dataclass(frozen=True)
class Pause:
    """The reads during one bulk change."""

    longest_read_ms: float
    change_seconds: float  # until its last request was acknowledged
    read_count: int
    stale_read_count: int  # a stale response does not wait for the change, so it can hide a pause


@dataclass
class BenchmarkResult:
    """The measurements of one community on one database."""

    size: str
    database: str
    counts: dict[str, int]
    commands: dict[str, CommandTiming] = field(default_factory=dict)
    reads: dict[str, RouteMetrics] = field(default_factory=dict)
    other_reads: dict[str, RouteMetrics] = field(default_factory=dict)  # routes that have no target
    writes: dict[str, RouteMetrics] = field(default_factory=dict)
    serving: ServerMetrics | None = None
    pauses: dict[str, Pause] = field(default_factory=dict)
    start_seconds: dict[str, float] = field(default_factory=dict)  # until `serve` is ready, around the bulk changes

    @property
    def name(self) -> str:
        return f"{self.size}, {self.database}"

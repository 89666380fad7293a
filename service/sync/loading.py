"""Building a recommender from a model bundle and the store. These functions block, so run them off the event loop."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kithrec.community.changes import Change
from kithrec.community.snapshot import LogPosition
from kithrec.ranking.recommender import Recommender
from kithrec.ranking.warm_up import warm_up
from kithrec.settings import Settings
from kithrec.store.errors import LogGap
from kithrec.store.store import Store

REPLAY_BATCH_ROWS = 2_000  # a larger batch has more throughput, and blocks requests for longer
MAX_REPLAY_ROWS = 1_000_000  # a backlog that takes about two seconds to apply


@dataclass
class RecommenderState:
    """A recommender, and the position up to which the change log has been applied to it."""

    recommender: Recommender
    bundle_directory: Path | None
    log_position: LogPosition
    store_id: int
    needs_reload: bool = False  # the log cannot be applied from `log_position`

    def apply_changes(self, changes: Sequence[Change], end_position: LogPosition) -> None:
        for change in changes:
            self.recommender.apply_change(change)
        self.log_position = end_position

    def should_replay(self, head: LogPosition) -> bool:
        """Whether to apply the log up to `head`. A snapshot is faster than a long backlog that is most of the data."""
        backlog_rows = head.position - self.log_position.position
        return not self.needs_reload and backlog_rows <= max(MAX_REPLAY_ROWS, self.log_position.position)


def load_state(store: Store, settings: Settings, bundle_directory: Path | None) -> RecommenderState:
    """Replay the log onto the bundle's graph, whose memory workers share, if possible. Else load a snapshot."""
    if bundle_directory:
        recommender = Recommender.from_bundle(bundle_directory, blend=settings.blend, scale=settings.rating_scale)
        store.require_restrictions()
        assert recommender.manifest is not None  # every bundle has one
        state = RecommenderState(recommender, bundle_directory, recommender.manifest.log_position, store.store_id)
        head = store.read_head()
        if state.should_replay(head):
            with suppress(LogGap):
                while True:
                    state.apply_changes(*store.read_changes(state.log_position, REPLAY_BATCH_ROWS))
                    if state.log_position.position >= head.position:
                        warm_up(recommender)
                        return state
    return _load_snapshot(store, settings, bundle_directory)


def reload_state(store: Store, settings: Settings, state: RecommenderState) -> RecommenderState:
    """Load a snapshot with the model of `state`, unless its local copy is gone or the database holds another store."""
    store.require_restrictions()
    directory = state.bundle_directory
    is_usable = directory is not None and directory.exists() and state.store_id == store.store_id
    return _load_snapshot(store, settings, directory if is_usable else None)


def _load_snapshot(store: Store, settings: Settings, bundle_directory: Path | None) -> RecommenderState:
    snapshot = store.read_snapshot()
    recommender = Recommender.from_snapshot(
        snapshot, bundle_directory, blend=settings.blend, scale=settings.rating_scale
    )
    state = RecommenderState(recommender, bundle_directory, snapshot.log_position, store.store_id)
    warm_up(recommender)
    return state

"""The model registry: published bundles, which of them is active, and the history of training runs.

    bundles/VERSION/   the model bundles
    runs/VERSION.json  each training run's outcome
    promoted.json      the versions that have been active, the latest first
    held.json          the same list after a rollback; while it exists, it pins the active version
    plan.json          the scheduler's state
    migration/         converted bundles, while `kithrec migrate` runs
    corrupt/           the records that `kithrec models repair` replaced

A rollback and a trainer write different files, so neither needs a lock and a rollback is never overwritten.
"""

from kithrec.store.registry.registry import Registry

__all__ = ["Registry"]

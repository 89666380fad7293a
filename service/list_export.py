"""Exporting many users' recommendation lists to one file, with the recommender that a service would load."""

import csv
import gzip
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import IO

import orjson
from pydantic import ValidationError
from tqdm import tqdm

from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError
from kithrec.ranking.pages import Page, Query
from kithrec.ranking.recommender import BATCH_SIZE
from kithrec.service.schemas.options import PageOptions
from kithrec.service.sync.loading import load_state
from kithrec.settings import Settings
from kithrec.store.files.formulas import guard
from kithrec.store.files.output import whole_file
from kithrec.store.registry import Registry
from kithrec.store.store import Store

COLUMNS = ["user_id", "rank", "item_id", "score", "distance", "source", "model_version"]
FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", "": "jsonl"}

Pages = Iterable[tuple[str, Page]]


def write_lists(
    settings: Settings,
    path: Path,
    file_format: str | None,
    user_ids: Sequence[str],
    query: Query,
    warn: Callable[[str], None],
) -> int:
    """Write the lists of `user_ids`, or of all users if it is empty, from one log position. Return their count."""
    name = path.name.lower()
    if not (file_format := file_format or FORMAT_BY_SUFFIX.get(Path(name.removesuffix(".gz")).suffix)):
        raise KithrecError(f"{path} should end in .jsonl or .csv, perhaps with .gz; or choose with --format")
    open_file = gzip.open if name.endswith(".gz") else open
    with Store.open_existing(settings) as store:
        registry = Registry.open(settings, store)
        registry.require_present()
        selected_ids = user_ids or store.list_unignored_users()
        recommender = load_state(store, settings, _fetch_usable_bundle(registry, warn)).recommender
    with whole_file(path) as temporary_path, open_file(temporary_path, "wt", encoding="utf-8", newline="") as file:
        progress = tqdm(
            selected_ids, unit=" users", mininterval=0.1 if sys.stderr.isatty() else 10
        )  # less output to a log
        batches = batched(progress, BATCH_SIZE, strict=False)
        pages = (
            pair
            for batch in batches
            for pair in zip(batch, recommender.recommend_batch([(id_, query) for id_ in batch]), strict=True)
        )
        if file_format == "csv":
            _write_csv(file, pages, query.explain)
        else:
            _write_json_lines(file, pages)
    return len(selected_ids)


def validate_query(**options: object) -> Query:
    """Validate a command's flags against the limits of the API's query options."""
    try:
        return PageOptions.model_validate(options).query
    except ValidationError as error:
        first_error = error.errors()[0]
        raise KithrecError(f"--{first_error['loc'][0]}: {first_error['msg']}") from None


def _fetch_usable_bundle(registry: Registry, warn: Callable[[str], None]) -> Path | None:
    for version in registry.list_fallback_versions():
        try:
            return registry.fetch_bundle(version)
        except BundleError as error:
            warn(str(error))
    warn("There is no model, so these lists come from live signals alone. `kithrec train` makes one.")
    return None


def _write_json_lines(file: IO[str], pages: Pages) -> None:
    for user_id, page in pages:
        line = {
            "user_id": user_id,
            "items": page["items"],
            "source": page["source"],
            "model_version": page["model_version"],
        }
        file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())


def _write_csv(file: IO[str], pages: Pages, explain: bool) -> None:
    rows = csv.writer(file)
    rows.writerow(COLUMNS + ["reasons"] * explain)
    for user_id, page in pages:
        for rank, item in enumerate(page["items"], start=1):
            row = [guard(user_id), rank, guard(item["item_id"]), item["score"], item["distance"]]
            reasons = [orjson.dumps(item["reasons"]).decode()] if explain else []
            rows.writerow([*row, page["source"], page["model_version"], *reasons])

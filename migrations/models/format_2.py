"""Converts bundles and registry records from model format 1 (release 0.1.0) to format 2.

Format 2 renames fields, stores `format` in every record, and separates a warm-started model's `quality` from the
report that it inherits.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from kithrec.migrations.models.format_2_arrays import convert_arrays

FORMAT = 2
RUN_FIELDS = {"started": "started_at", "finished": "finished_at"}
MANIFEST_FIELDS = {
    "created": "created_at",
    "mark": "log_position",
    "warm": "is_warm_start",
    "seconds": "duration_seconds",
    "scale": "rating_scale",
    "settings": "hyperparameters",
    "searched_at": "tuning_position",
    "curves": "epochs",
    "verdict": "gate_result",
}
GATE_RESULT_FIELDS = {"compared": "request_count", "candidate": "candidate_ndcg", "active": "active_ndcg"}

JsonObject = dict[str, Any]


def convert_bundle(bundle_directory: Path) -> None:
    """Convert and reseal a local copy of a bundle whose checksums have been verified."""
    manifest_path, checksums_path = bundle_directory / "manifest.json", bundle_directory / "checksums.json"
    manifest_json = manifest_path.read_bytes()
    convert_arrays(bundle_directory, json.loads(manifest_json))
    manifest_path.write_bytes(_encode_json(_convert_manifest(json.loads(manifest_json))))
    checksums_path.unlink()
    paths = sorted(filter(Path.is_file, bundle_directory.rglob("*")))
    checksums = {path.relative_to(bundle_directory).as_posix(): _compute_checksum(path) for path in paths}
    checksums_path.write_bytes(_encode_json({"format": FORMAT, "sha256": checksums}))


def convert_record(content: bytes) -> bytes:
    """Convert a run, a version list or the scheduler's state. Invalid fields are copied, for validation to report."""
    record = _rename_fields(json.loads(content), RUN_FIELDS)
    if isinstance(record.get("manifest"), dict):
        record["manifest"] = _convert_manifest(record["manifest"])
    return _encode_json(record | {"format": FORMAT})


def _convert_manifest(old_manifest: JsonObject) -> JsonObject:
    manifest = _rename_fields(old_manifest, MANIFEST_FIELDS)
    if isinstance(manifest.get("gate_result"), dict):
        manifest["gate_result"] = _rename_fields(manifest["gate_result"], GATE_RESULT_FIELDS)
    # Format 1 copied the last cold start's `quality` into each warm start, without that model's version.
    if manifest.get("is_warm_start") and manifest.get("quality"):
        manifest |= {"inherited_report": {"version": None, "quality": manifest["quality"]}, "quality": {}}
    return manifest


def _rename_fields(fields: JsonObject, new_names: dict[str, str]) -> JsonObject:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _encode_json(fields: JsonObject) -> bytes:
    return json.dumps(fields, indent=1).encode()


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

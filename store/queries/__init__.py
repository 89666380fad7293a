"""Read-only queries: lookups by id, snapshots and statistics."""

"""Migrations of the model registry: bundles and records. They import no other kithrec code, as that may change."""

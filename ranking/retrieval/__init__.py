"""The stages that find candidates: filters, evidence and sources."""

"""The SQLite and PostgreSQL backends, their common interface, and the statements that both run."""

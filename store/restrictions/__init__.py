"""Erasures, privacy flags and blocks, recorded outside the database so that a restore does not undo them."""

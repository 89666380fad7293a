"""The stages that score candidates: features and scorers."""

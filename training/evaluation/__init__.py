"""The paper's experiments and the back-test."""

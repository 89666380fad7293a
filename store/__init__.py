"""Tables, queries, the change log and the model registry."""

"""Operating the service: worker processes, keys, logs and metrics."""

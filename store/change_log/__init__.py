"""The change log, which workers replay to keep their graphs current."""

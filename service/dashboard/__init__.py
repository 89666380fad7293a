"""The operator's dashboard: static pages, and the JSON that they read."""

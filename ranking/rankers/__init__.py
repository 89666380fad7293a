"""The `RankingConfig` of each kind of list."""

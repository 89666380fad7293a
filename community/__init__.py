"""The data types that all other packages share: ids, snapshots, changes and the rating scale."""

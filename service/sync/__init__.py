"""Synchronization of a worker's recommender with the store and the model registry."""

"""The stored rating scale, during live writes and imports."""

"""Training the blend, the learning-to-rank model that turns features into a score."""

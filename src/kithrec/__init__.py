"""Recommendations for products whose users follow or trust each other."""

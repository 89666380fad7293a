"""Fitting, checking and scheduling models."""

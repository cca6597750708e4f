"""Improves the parameters of a model."""

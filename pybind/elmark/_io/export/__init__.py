"""Writes fitted models as C headers."""

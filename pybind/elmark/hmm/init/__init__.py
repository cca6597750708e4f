"""Finds the parameters that EM starts from."""

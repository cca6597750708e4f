"""Extreme learning machines. Their public names are those of the `elmark` package."""

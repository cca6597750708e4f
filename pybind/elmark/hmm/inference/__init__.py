"""Runs a model on data: in memory, in blocks, or as a stream."""

"""Model files, atomic writes and export to C."""

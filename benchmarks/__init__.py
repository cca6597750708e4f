"""Side-by-side timings. Run each from the repository root, as ``python -m benchmarks.elm``."""

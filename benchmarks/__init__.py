"""A package in its own right, so that a library's stray `benchmarks` folder cannot hide it."""

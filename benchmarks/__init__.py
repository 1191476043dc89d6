"""Timing, peers, soak runs and accuracy studies. They are not installed; run `python -m benchmarks`."""

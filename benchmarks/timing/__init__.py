"""What `python -m benchmarks speed` times. Each suite has `cases(settings)`, and all inputs are generated."""

"""What `pointtta bench` times. Each suite has `cases(settings)`, and all inputs are generated."""

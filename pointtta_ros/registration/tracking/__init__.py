"""Following the organ through a stream."""

"""Training the completion network."""

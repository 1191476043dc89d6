"""The matcher and its test-time adaptation."""

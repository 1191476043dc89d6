"""Completing the hidden side of objects."""

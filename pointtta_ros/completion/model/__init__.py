"""Completing cut-out objects: the networks and their test-time adaptation."""

"""Registering an organ's mesh to its live surface."""

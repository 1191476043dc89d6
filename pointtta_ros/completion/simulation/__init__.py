"""Shapes, and the scans that sensors would make of them."""

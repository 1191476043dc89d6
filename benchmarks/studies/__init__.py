"""Accuracy on frozen cases, simulated sequences and real scans."""

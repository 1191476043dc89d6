"""Training the matcher on scans that are simulated on the fly."""

"""What a surgeon or another device knows of the organ's pose, as terms of the same posterior as the scan."""

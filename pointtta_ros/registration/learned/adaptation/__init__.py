"""Test-time adaptation of the matcher, one method a file."""

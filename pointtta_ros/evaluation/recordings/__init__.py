"""Replaying a user's bags and files, and scoring them."""

"""What evaluations give, and the files, pictures and reports made of it."""

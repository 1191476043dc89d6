"""What is prepared once from the preoperative mesh."""

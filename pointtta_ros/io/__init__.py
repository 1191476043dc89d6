"""Files, bags and message bytes. Units and axes are converted here, once."""

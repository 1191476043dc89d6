"""Finding poses: a global search, hinges, and the hypotheses that they give."""

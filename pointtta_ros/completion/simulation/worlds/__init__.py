"""Random streets, rooms and table tops, seen by random sensors: what the scene networks are trained on."""

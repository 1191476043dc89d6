"""What the CPU and GPU forms of the descent share."""

# Levenberg damping, in the units of the field's cells.
TURN_DAMPING, SHIFT_DAMPING, RELATIVE_DAMPING = 20.0, 0.05, 1.002
GRAZING = 0.2  # the cosine by which a surface may face away from the viewpoint before it stops counting

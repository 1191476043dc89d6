"""Simulated organs and scans of them, for training, validation and the demo. Lengths are metres."""

from pointtta_ros.registration.simulation.cases import KINDS, SimulatedCase, simulate_case
from pointtta_ros.registration.simulation.deformation import random_deformation
from pointtta_ros.registration.simulation.organs import Specimen, procedural_organ

__all__ = ["KINDS", "SimulatedCase", "Specimen", "procedural_organ", "random_deformation", "simulate_case"]

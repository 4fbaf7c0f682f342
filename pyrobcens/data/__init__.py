"""From a formula and a frame, or from arrays, to a checked design."""

"""The hot start: a cooled Langevin chain that finds the true wavefront."""

"""Whole observations: cut into segments, analysed apart, derotated and joined."""

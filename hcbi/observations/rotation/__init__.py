"""The parallactic angle of every frame, and the way from the frames' orientation to the sky's."""

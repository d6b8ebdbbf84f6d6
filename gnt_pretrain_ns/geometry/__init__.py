"""Cameras, the reference frame, samples along rays and their projection. It has no learned weights."""

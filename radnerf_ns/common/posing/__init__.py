"""From photographs or a video to a capture with poses. PyAV and pycolmap load only when they are used."""

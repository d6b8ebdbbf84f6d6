"""What a run of any method is turned into for others: a video, points, a mesh, a page. All work in the run's frame."""

"""What any method needs: captures, procedural scenes, metrics, the trainer and the `radnerf` command."""

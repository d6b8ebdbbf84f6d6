"""Writing and reading checkpoints, of this release and of every earlier one."""

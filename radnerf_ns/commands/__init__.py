"""One module for each subcommand of `radnerf`. `cli.py` has their options, and imports them as they run."""

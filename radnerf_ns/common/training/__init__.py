"""The trainer's jobs: the budget, resuming, the loop, signals, and what is printed."""

"""`radnerf report`: several runs side by side, in the terminal and on one page that needs no other file."""

"""How work is run: blocks in parallel, memory, and compiled code."""

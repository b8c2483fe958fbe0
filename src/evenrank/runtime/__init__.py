"""How work is run: parallel blocks, Numba compilation, memory limits, progress bars and Ctrl-C."""

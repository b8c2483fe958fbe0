"""Inner loops, compiled with Numba. They take and fill NumPy arrays, and know nothing of tables.

Kernels check no bounds, so callers must pass arrays of the stated shapes. Most write their results
to arrays that the caller allocates, and run on one thread: `runtime.blocks` spreads them on cores.
"""

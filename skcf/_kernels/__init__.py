"""Compiled loops: arrays in, arrays out. Nothing else imports Numba.

Kernels are serial, release the GIL, allocate nothing and check no bounds. Their callers own
the threads, the work space and the validation.
"""

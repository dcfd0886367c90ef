"""Compiled kernels: arrays in, arrays out."""

if __name__ != "pgterm.kernels":
    # Cached code names its module, so a second name would poison the cache.
    raise ImportError("import this folder as pgterm.kernels")

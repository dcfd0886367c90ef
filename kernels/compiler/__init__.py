"""All that knows of LLVM and of threads: tiles, linking, the cache and the decorators."""

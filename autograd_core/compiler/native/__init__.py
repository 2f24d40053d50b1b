"""The back end: a `Schedule` as LLVM assembly, and that as machine code for this processor."""

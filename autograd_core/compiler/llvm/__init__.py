"""Stage 3: a `Schedule` as LLVM assembly, and that as machine code for this processor."""

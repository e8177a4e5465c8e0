"""The llvm dialect as LLVM IR text, and that text as machine code."""

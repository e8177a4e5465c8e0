"""Reading MLIR bytecode. A cached run needs only `container`, so this file imports nothing."""

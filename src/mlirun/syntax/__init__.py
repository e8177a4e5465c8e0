"""MLIR's text form: lexer, parser, printer, and the format strings that give an op both."""

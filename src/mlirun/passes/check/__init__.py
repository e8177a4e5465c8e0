"""The passes of `--check`, which make a program call the checker's runtime."""

"""Instrumenting a program, to find where its values go wrong."""

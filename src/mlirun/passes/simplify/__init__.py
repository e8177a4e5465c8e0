"""Passes that make a program shorter and keep its dialects."""

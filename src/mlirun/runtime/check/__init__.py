"""The runtime of `--check`. Accesses are checked natively; order and reports are Python.

`targets/cpu/checking.py` says how checked code calls it.
"""

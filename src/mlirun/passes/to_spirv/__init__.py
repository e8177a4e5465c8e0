"""Conversion of kernels to the spirv dialect, in the Shader and Kernel flavours.

`lower.py` lists the stages. All but the last rewrite arith and scf ops into simpler ones.
"""

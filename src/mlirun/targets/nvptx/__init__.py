"""Kernels as PTX, cubins and fatbins."""

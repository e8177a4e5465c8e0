"""`torch.compile(model, backend="mlirun")`. torch finds the backend by its entry point."""

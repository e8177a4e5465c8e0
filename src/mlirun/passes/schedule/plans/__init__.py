"""How a nest is spread over a device, and the heuristics that choose."""

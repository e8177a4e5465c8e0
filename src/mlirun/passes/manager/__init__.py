"""What a pass is, the registry of all, and the text that names them."""

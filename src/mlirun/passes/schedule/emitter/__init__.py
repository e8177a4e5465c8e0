"""From a nest and its plan to launches."""

"""From structured control flow to branches, and back."""

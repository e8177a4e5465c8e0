"""What every layer needs: errors, locations, limits, files and the formats of binaries."""

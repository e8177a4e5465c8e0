"""The spirv dialect. `ops` declares it; `grammar` alone is light enough for a runtime to load."""

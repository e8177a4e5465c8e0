"""The named pipelines, and the steps of `mlirun run` for each device."""

"""Running a lit suite that was written for upstream's tools on mlirun's."""

from mlirun.testing.lit import configure

__all__ = ["configure"]

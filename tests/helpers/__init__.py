"""What the tests share: commands, oracles, cases and generators of random programs."""

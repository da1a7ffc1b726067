"""``make bench``: our methods beside their peers, on the same data in the same run."""

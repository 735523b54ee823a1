"""For each method, a small exact task with a dial for the difficulty that the method is meant to overcome."""

NAMES = ("social_r1", "savoir", "tsr", "ampo")  # each is a package here that has a `STUDY`

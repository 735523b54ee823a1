"""Who takes a seat (a model, a planner, a server, a script or a person), and the loop in which they play."""

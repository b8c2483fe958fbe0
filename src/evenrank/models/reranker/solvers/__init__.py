"""The solvers that choose each list's rows under bounds on tallies."""

"""`evenrank reproduce pairwise-fairness`: linear rankers under pairwise fairness constraints."""

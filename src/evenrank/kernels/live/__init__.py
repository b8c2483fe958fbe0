"""The live re-ranker's loop: answer one list at a time, steered by running totals.

It is a feedback controller. Each bound of the fairness target has a Lagrange multiplier, worked
out from the totals so far, which is added to the scores of the rows that would help to meet it.

`totals` has the layout of the state, so read it first. `answering` is the loop. `scale` normalises
scores, `multipliers` has the formula of each multiplier, `offsets` applies them to a list's rows,
`change_limit` says how many of those may be replaced, and `counting` and `by_group` add the answer
to the totals. docs/live.md gives the formulas.
"""

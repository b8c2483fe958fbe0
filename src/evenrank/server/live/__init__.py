"""`serve --live`: routes whose lists are steered by the running totals of those already served.

`session` ties the parts together. `rerank` and `recommend` are the routes, `ledger` counts each
request once and syncs the totals with a store, and `running` reports the checks.
"""

"""`serve --live`: lists that are steered by the running totals of those already served."""

"""From a snapshot of the running totals to the target's checks. Start at `checks`."""

"""A log, period by period: from its tables to looks, and from looks to an alarm."""

"""The audit: from any system's tables to findings and a verdict.

`request.py` checks a call's arguments, `reading.py` joins its tables into `AuditData`, `run.py`
measures and judges that, and `result.py` holds the outcome. `filing/` lays an audit out for a
regulator, and `monitor/` watches a log over time.
"""

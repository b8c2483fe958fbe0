"""Verdicts on any system's lists."""

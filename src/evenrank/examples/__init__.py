"""The demo, and the reproductions of two papers' experiments.

In each package, `run` computes a result and `page` turns it into a `Document` for the terminal or
a report. A third module generates or downloads the data.
"""

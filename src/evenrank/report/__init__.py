"""Shows results to people.

Each result is turned into a `document.Document` of neutral blocks. `terminal.py` prints one as
text, and `html.py` writes one as a page.
"""

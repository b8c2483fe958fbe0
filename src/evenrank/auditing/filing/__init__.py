"""The summary of a bias audit under New York City's Local Law 144.

"The rule" in these modules is the one that implements that law, 6 RCNY 5-300 to 5-303. It asks for
selection or scoring rates, and their impact ratios, by sex, by race/ethnicity and by both.
"""

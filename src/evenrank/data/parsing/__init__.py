"""Parsing of cells: numbers, times, periods and lists, as users write them."""

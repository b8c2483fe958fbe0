"""The balanced-neighbourhoods paper's experiment."""

"""A synthetic job board, audited and mended."""

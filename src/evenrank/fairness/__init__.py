"""What a user asks for, and the one place that decides whether it was shown to be so."""

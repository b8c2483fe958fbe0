"""`evenrank demo`: audit a synthetic job board, correct its biases, and monitor it."""

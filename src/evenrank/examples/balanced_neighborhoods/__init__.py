"""`evenrank reproduce balanced-neighborhoods`: SLIM-U against BN-SLIM on MovieLens 1M."""

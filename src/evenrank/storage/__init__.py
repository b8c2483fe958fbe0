"""The model file as plain data: its container in `file`, and its older formats in `migrations`.

Nothing here knows a model's classes, so a target can be read from a file without building the
model. `models.storage` declares each model's state, and converts it to and from this plain data.
"""

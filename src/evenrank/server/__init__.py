"""The HTTP server of `evenrank serve`.

`run` listens on a socket, `service` loads and reloads the model, and `app` builds the FastAPI
application around the route that `routes` (or `live/`, under `--live`) adds for that model.
"""

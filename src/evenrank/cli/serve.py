"""`evenrank serve`: a saved model over HTTP."""

from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.cli.options import option
from evenrank.errors import import_extra, naming_flags


@app.command(epilog="Example: evenrank serve model --port 8000")
def serve(
    model: options.Model,
    host: Annotated[str, option("The address to listen on.", "ADDRESS")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 8000,
    no_token: Annotated[
        bool, option("Allow an address beyond loopback with no token.", None, "--no-token")
    ] = False,
    live: Annotated[
        bool, option("Hold the target on the traffic, by its running totals.", None, "--live")
    ] = False,
    settle: Annotated[
        int | None,
        option("With --live: meet the target from request N on; by default 1,000.", "N"),
    ] = None,
    window: Annotated[
        int | None, option("With --live: hold the target over about the last N requests.", "N")
    ] = None,
    state: Annotated[
        str | None,
        option("With --live: keep the totals in a file, or share them at redis://HOST.", "PLACE"),
    ] = None,
) -> None:
    """Serve a saved model over HTTP.

    The routes are listed at /openapi.json. If EVENRANK_TOKEN is set, clients must send it as a
    bearer token. An address that other machines can reach needs that, or --no-token. SIGHUP
    reloads the model.
    """
    from evenrank.server.access import access_for

    access = access_for(host, no_token=no_token)
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        import_extra(module, "serve")

    from evenrank.server.run import run_server
    from evenrank.server.service import Options

    with naming_flags(None):  # A request has fields, and no flags.
        run_server(model, access, port, Options(live, settle, window, state))

"""`evenrank serve`: a saved model, or live re-ranking for a target, over HTTP."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli.app import app
from evenrank.cli.options import option
from evenrank.errors import import_extra, naming_flags


@app.command(epilog="Example: evenrank serve model --port 8000")
def serve(
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="MODEL", help="A saved model. Optional with --target.", show_default=False
        ),
    ] = None,
    host: Annotated[str, option("The address to listen on.", "ADDRESS")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 8000,
    no_token: Annotated[
        bool, option("Allow an address beyond loopback with no token.", None, "--no-token")
    ] = False,
    live: Annotated[
        bool,
        option(
            "Hold the target on the traffic, by its running totals. "
            "The default under a capacity or a floor.",
            None,
            "--live",
        ),
    ] = False,
    no_live: Annotated[
        bool, option("Serve the fitted offsets, whatever the target.", None, "--no-live")
    ] = False,
    target: Annotated[
        Path | None,
        option("With --live: a TOML file or a saved model, whose target is held.", "FILE"),
    ] = None,
    users: Annotated[
        Path | None, option("With --live: a side table of users, looked up by id.", "TABLE")
    ] = None,
    items: Annotated[
        Path | None, option("With --live: the catalogue, looked up by item id.", "TABLE")
    ] = None,
    settle: Annotated[
        int | None,
        option("With --live: meet the target from request N on; by default 1,000.", "N"),
    ] = None,
    window: Annotated[
        int | None, option("With --live: hold the target over about the last N requests.", "N")
    ] = None,
    capacity_every: Annotated[
        str | None,
        option("Renew and pace capacities every N requests, or in each span such as 1d.", "PERIOD"),
    ] = None,
    state: Annotated[
        str | None,
        option(
            "With --live: keep the totals in a file, or share them at redis://HOST. "
            "Under a capacity or a floor, by default MODEL.state.",
            "PLACE",
        ),
    ] = None,
    no_state: Annotated[
        bool,
        option("Let the totals end with the process, whatever the target.", None, "--no-state"),
    ] = False,
    whole_pool: Annotated[
        bool,
        option(
            "With --live: each list holds all its candidates, however few.", None, "--whole-pool"
        ),
    ] = False,
) -> None:
    """Serve a saved model over HTTP, or with --live and --target re-rank for a target alone.

    The routes are listed at /openapi.json. If EVENRANK_TOKEN is set, clients must send it as a
    bearer token. An address that other machines can reach needs that, or --no-token. SIGHUP
    reloads the model, the target and the side tables.
    """
    from evenrank.server.access import access_for

    access = access_for(host, no_token=no_token)
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        import_extra(module, "serve")

    from evenrank.server.run import run_server
    from evenrank.server.source import Options

    options = Options(
        live=live,
        no_live=no_live,
        settle=settle,
        window=window,
        capacity_every=capacity_every,
        state=state,
        no_state=no_state,
        target=target,
        users=users,
        items=items,
        whole_pool=whole_pool,
    )
    with naming_flags(None):  # A request has fields, and no flags.
        run_server(model, access, port, options)

"""`evenrank show`: prints the checks and the certificate of a saved model."""

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.cli.show import OutputFlags


@app.command(epilog="Example: evenrank show model")
def show(model: options.Model, *, showing: OutputFlags) -> None:
    """Show a saved model's checks and its certificate, with what that assumes."""
    from evenrank.models.loading import load
    from evenrank.report.saved_model import saved_model_document, saved_model_summary

    loaded = load(model)
    showing.show(saved_model_document(loaded, model.name), saved_model_summary(loaded))

"""The `srcg` command and its subcommands."""

import typer

from srcg.cli.convert import convert
from srcg.cli.explain import explain
from srcg.cli.init import init
from srcg.cli.plot import plot
from srcg.cli.predict import predict
from srcg.cli.refnet import refnet
from srcg.cli.run import run
from srcg.cli.schedule import schedule
from srcg.cli.sweep import study, sweep
from srcg.cli.train import train
from srcg.cli.ui import ui
from srcg.cli.verify import verify

app = typer.Typer(
    help="Train, verify and use SRCG and RefNet.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init)
app.command()(run)
app.command()(schedule)
app.command()(ui)
app.command()(train)
app.add_typer(refnet, name="refnet")
app.command()(predict)
app.command()(explain)
app.command()(verify)
app.command()(plot)
app.command()(sweep)
app.command()(study)
app.command()(convert)

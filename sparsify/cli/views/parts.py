"""What several views show alike."""

from sparsify.cli.terminal import say, table
from sparsify.core.layers import Skipped


def show_skipped(skipped: list[Skipped]) -> None:
    if skipped:
        table(["skipped", "reason"], ([layer.name, layer.reason] for layer in skipped))


def show_notes(notes: list[str]) -> None:
    for note in notes:
        say(f"Note: {note}")

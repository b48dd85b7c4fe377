"""Asks, during `idr init`, what the unresolved consent columns and values mean."""

import re

import click

from idr_platform.settings.section import NAME_PATTERN
from idr_platform.settings.sources import FILE_NAME, ConsentValue
from idr_platform.sources.consent.names import infer_purpose
from idr_platform.sources.inference.consent import map_column_as_consent, map_file_as_opt_outs
from idr_platform.sources.inference.inferred_source import InferredSource

MEANINGS = click.Choice([meaning.value for meaning in ConsentValue])


def prompt_for_consent(inferred: InferredSource) -> None:
    """Update the settings of `inferred` with the user's answers. The default answer resolves nothing."""
    settings = inferred.settings
    for name in list(settings["unresolved"]):
        question = "Is every row an opt-out?" if name == FILE_NAME else f"Does `{name}` record consent?"
        answer = click.prompt(
            f"{inferred.name}: {question}", type=click.Choice(["yes", "no", "later"]), default="later"
        )
        if answer == "later":
            continue
        settings["unresolved"].remove(name)
        if answer == "no":
            settings["ignore"] = [*settings.get("ignore", []), name]
            continue
        purpose = click.prompt("  For which purpose?", default=infer_purpose(name), value_proc=_parse_purpose)
        if name == FILE_NAME:
            map_file_as_opt_outs(inferred, purpose)
        else:
            map_column_as_consent(inferred, name, purpose)
    for name, meanings in settings["consent_values"].items():
        for value in [value for value, meaning in meanings.items() if meaning == ConsentValue.UNRESOLVED]:
            subject = "any other value" if value == "*" else f"`{value}`"
            question = f"{inferred.name}: What does {subject} in `{name}` mean?"
            meanings[value] = click.prompt(question, type=MEANINGS, default=ConsentValue.UNRESOLVED.value)


def _parse_purpose(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise click.BadParameter("a purpose has only letters, digits, `_`, `-` and `.`")
    return text

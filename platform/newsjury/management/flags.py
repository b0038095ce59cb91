"""Arguments that several commands share."""

import argparse
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from newsjury.core.setting_fields import SETTING_GROUP_TITLES, get_literal_choices
from newsjury_ensemble.settings import Settings


def add_actions(parser: argparse.ArgumentParser, **help_texts: str) -> dict[str, argparse.ArgumentParser]:
    """Add a subcommand that takes a project's slug to `parser` for each of `help_texts`, and return them by name."""
    subparsers = parser.add_subparsers(dest="action", required=True)
    actions = {name: subparsers.add_parser(name, help=text) for name, text in help_texts.items()}
    for action in actions.values():
        action.add_argument("slug", help="the project's short name")
    return actions


def add_setting_flags(parser: argparse.ArgumentParser, *groups: type[BaseModel], exclude: Collection[str] = ()) -> None:
    """Add a flag to `parser` for each setting in `groups` that is not in `exclude`."""
    for group in groups:
        section = parser.add_argument_group(SETTING_GROUP_TITLES[group])
        for name, field in group.model_fields.items():
            if name in exclude or name == "mode":
                continue
            help_text = (field.description or "").replace("%", "%%")
            options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": help_text}
            if field.annotation in (bool, bool | None):
                options["action"] = argparse.BooleanOptionalAction
            else:
                options["metavar"] = "|".join(get_literal_choices(field.annotation)) or "VALUE"
            section.add_argument(f"--{name.replace('_', '-')}", **options)


def get_setting_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that were passed as flags in `args`."""
    return {name: value for name, value in vars(args).items() if name in Settings.model_fields}

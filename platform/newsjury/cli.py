"""The command line. A command's module is imported only when it runs, so that `--help` starts fast."""

import argparse
import gc
import os
import sys
from importlib import import_module
from importlib.metadata import version

from newsjury import startup
from newsjury_ensemble.exceptions import InputError

# Command name: its module in `management.commands`, and its help. A module has `add_arguments` and `run`.
COMMANDS = {
    "serve": ("serve", "run the site, the workers and the scheduler on this machine"),
    "backtest": ("backtest", "forecast and rank from files, without a server"),
    "estimate": ("estimate", "estimate each label's share from a random sample of people's labels"),
    "project": ("project", "create, change, list or delete projects"),
    "group": ("group", "set a group's quota, batch size, rest and pay"),
    "member": ("member", "add or remove a project's members"),
    "import": ("import_table", "add a file to a project"),
    "import-list": ("import_list", "list a project's imports with their numbers"),
    "import-undo": ("import_undo", "undo an import, by default the latest"),
    "label": ("label", "rename, add or merge a project's labels"),
    "story": ("story", "edit, exclude, include or rule on stories"),
    "export": ("export", "write one of a project's tables"),
    "train": ("train", "retrain a project in this process"),
    "predict": ("predict", "score new text with a project's trained models"),
    "llm": ("llm", "have a language model vote on stories"),
    "alt-test": ("alt_test", "test whether a program or a text model may replace people"),
    "feed": ("feed", "subscribe a project to news feeds and prices"),
    "alert": ("alert", "send a live project's forecasts, outcomes and failures by webhook or mail"),
    "schedule": ("schedule", "set when a project retrains"),
    "job": ("job", "list or cancel a project's background jobs"),
    "backup": ("backup", "write everything to one file, while the site runs"),
    "restore": ("restore", "restore a backup"),
    "web": ("web", "run the site alone, on gunicorn"),
    "worker": ("worker", "run one Celery worker"),
    "scheduler": ("scheduler", "run the scheduler, which triggers periodic tasks"),
}
COMMANDS_WITHOUT_DATABASE = {"alt-test", "backtest", "estimate", "llm vote"}
DJANGO_COMMANDS = {"check", "changepassword", "dbshell", "makemigrations", "migrate", "shell", "showmigrations"}


def _run_command(arguments: list[str]) -> None:
    name = arguments[0] if arguments else ""
    if name in DJANGO_COMMANDS:
        from django.core.management import execute_from_command_line

        startup.setup_django()
        execute_from_command_line(["newsjury", *arguments])
        return
    needs_database = COMMANDS_WITHOUT_DATABASE.isdisjoint((name, " ".join(arguments[:2])))
    parser = argparse.ArgumentParser(prog="newsjury", description="People and text models forecast news together.")
    parser.add_argument("--version", action="version", version=version("newsjury"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command_name, (module_name, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(command_name, help=summary, description=summary.capitalize() + ".")
        if command_name == name:
            if needs_database:
                startup.setup_django()
            command_module = import_module(f"newsjury.management.commands.{module_name}")
            command_module.add_arguments(subparser)
    args = parser.parse_args(arguments)
    # The database that `restore` replaces may be damaged, so it is not opened or migrated first.
    if needs_database and name != "restore":
        startup.open_database()
    command_module.run(args)


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments` (default: `sys.argv`). An expected error exits with status 1 and no traceback."""
    # By default the collector runs every 700 new objects, which takes a third of the time of imports and bulk work.
    gc.set_threshold(100_000)
    try:
        _run_command(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python would raise again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        sys.exit(f"newsjury: {error}")
    except Exception as error:
        from newsjury.core.errors import describe_storage_error

        if message := describe_storage_error(error):
            sys.exit(f"newsjury: {message} ({str(error).strip()})")
        raise

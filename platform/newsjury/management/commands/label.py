import argparse

from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury.transfer.services import change_labels
from newsjury_annotation.services.projects import get_project

ACTIONS = {
    "rename": "give a label another name",
    "add": "add a label",
    "merge": "turn one label into another, keeping each vote's previous label as history",
}
OPERANDS = {"rename": ("OLD", "NEW"), "add": ("NAME",), "merge": ("FROM", "INTO")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, action in add_actions(parser, **ACTIONS).items():
        for operand in OPERANDS[name]:
            action.add_argument(operand)


def run(args: argparse.Namespace) -> None:
    project, labels = get_project(args.slug), [getattr(args, operand) for operand in OPERANDS[args.action]]
    log_and_print(project, change_labels(project, args.action, *labels))

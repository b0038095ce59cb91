import argparse

from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_setting_flags, get_setting_overrides
from newsjury.projects.services import HIDDEN_SETTINGS, SETTINGS_GROUPS, create_project, delete_project
from newsjury_annotation.models import Project
from newsjury_annotation.services.projects import configure_project, get_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="start a project")
    change = actions.add_parser("set", help="change settings")
    remove = actions.add_parser("delete", help="delete a project with all its votes")
    actions.add_parser("list", help="name every project")
    for action in (create, change, remove):
        action.add_argument("slug", help="the project's short name")
    create.add_argument("--name", default="", help="the name shown on pages")
    create.add_argument("--live", action="store_true", help="forecast stories as they arrive (delay: 15m)")
    remove.add_argument("--confirm", default="", metavar="SLUG", help="the short name again")
    for action in (create, change):
        add_setting_flags(action, *SETTINGS_GROUPS, exclude=HIDDEN_SETTINGS)


def run(args: argparse.Namespace) -> None:
    if args.action == "list":
        for project in Project.objects.all():
            print(project.slug)
    elif args.action == "create":
        project = create_project(args.slug, args.name, live=args.live, **get_setting_overrides(args))
        log_and_print(project, f"Created the project {project.slug}, with the labels {', '.join(project.labels)}.")
    elif args.action == "set":
        project = get_project(args.slug)
        log_and_print(project, configure_project(project, get_setting_overrides(args)))
    else:
        log_and_print(None, delete_project(get_project(args.slug), args.confirm))

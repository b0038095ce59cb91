import argparse

from django.conf import settings
from django.db.models import Q

from newsjury.management.audit import log_and_print, log_command
from newsjury.management.flags import add_actions
from newsjury.management.terminal import print_message
from newsjury_annotation.models import Project, Role
from newsjury_annotation.services import members
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.exceptions import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_help = "add a user to a project, or change their role and group"
    add_parser, remove_parser = add_actions(parser, add=add_help, remove="remove a member; their votes stay").values()
    for action in (add_parser, remove_parser):
        action.add_argument("user")
    add_parser.add_argument("--role", required=True, choices=Role.values)
    add_parser.add_argument("--group", help="default for annotators: crowd")
    add_parser.add_argument("--program", action="store_true", help="an outside program, not a person")
    add_parser.add_argument("--token", action="store_true", help="print a new API token, and nothing else")
    remove_parser.add_argument("--anonymise", action="store_true", help="also drop their name, profile and comments")


def _remove_member(project: Project, name: str, anonymise: bool) -> str:
    member = project.members.filter(Q(user__username__iexact=name) | Q(voter__name=name)).first()
    if anonymise and (voter := member.voter if member else members.find_voter(project, name)):
        members.anonymise_voter(voter)
        return "Removed a person and anonymised their votes."
    if anonymise and members.anonymise_archived_voter(project, name):
        return "Anonymised a person's archived votes."
    if member is None:
        raise InputError(f"{project.slug} has no member {name!r}.")
    members.remove_member(member)
    return f"Removed {member}. Their votes stay."


def run(args: argparse.Namespace) -> None:
    project = get_project(args.slug)
    if args.action == "remove":
        log_and_print(project, _remove_member(project, args.user, args.anonymise))
        return
    previous_member = project.members.filter(user__username__iexact=args.user.strip()).first()
    member = members.add_member(project, args.user, args.role, args.group, program=args.program)
    summary = f"Added {member} as"
    if previous_member and previous_member.role != member.role:
        summary = f"Changed {member} from {previous_member.role} to"
    summary += f" {member.role}" + (f", in the group {member.group}." if member.group else ".")
    if args.token:
        log_command(project, f"{summary} Made them a token.")
        print(members.issue_token(member))
        return
    log_and_print(project, summary)
    if not member.user.has_usable_password() and not args.program:
        print_message("They set their password here, once, within a week:")
        print((settings.PUBLIC_URL or "http://127.0.0.1:8000") + members.create_password_link(member.user))

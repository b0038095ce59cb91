import argparse

from newsjury.alerts import services
from newsjury.alerts.models import EVENT_TITLES, Rule
from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury.management.terminal import print_message
from newsjury_annotation.models import Project
from newsjury_annotation.services.projects import get_project
from newsjury_ensemble.exceptions import InputError

ACTIONS = {
    "add": "send events to a URL or a mail address; prints a webhook's signing secret",
    "edit": "change a rule's events or filters",
    "list": "show each rule's number, address, state and events",
    "test": "send a test message now",
    "pause": "stop a rule, and cancel its waiting messages",
    "resume": "start a paused rule again, from now",
    "remove": "delete a rule; its log stays",
    "log": "show the latest messages, newest first",
}
FILTER_NAMES = ("events", "target", "min_confidence", "symbols")
LOG_LENGTH = 100


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser, **ACTIONS)
    actions["add"].add_argument("address", help="a URL or a mail address")
    for name in ("edit", "test", "pause", "resume", "remove"):
        actions[name].add_argument("number", type=int, help="as `alert list` shows it")
    for action in (actions["add"], actions["edit"]):
        action.add_argument("--events", type=_split_list, help=f"some of {','.join(EVENT_TITLES)} (default: all)")
        action.add_argument("--target", help='such as 1h; "" for all')
        action.add_argument("--min-confidence", type=float, metavar="P", help="the jury's probability, such as 0.8")
        action.add_argument("--symbols", type=_split_list, help='such as AAPL,MSFT; "" for all')


def run(args: argparse.Namespace) -> None:
    project, filters = get_project(args.slug), {name: getattr(args, name, None) for name in FILTER_NAMES}
    if args.action == "add":
        rule, summary = services.add_rule(project, args.address, **filters)
        log_and_print(project, summary)
        if rule.signing_secret:
            print(rule.signing_secret)
    elif args.action == "list":
        for rule in project.alert_rules.all():
            print(rule.pk, rule.address, rule.state, rule.description, rule.pause_reason, sep="\t")
    elif args.action == "log":
        for row in project.alert_deliveries.all()[:LOG_LENGTH]:
            created_at, subject = row.created_at.isoformat(timespec="seconds"), " ".join(row.subject.split())
            columns = row.message_id, created_at, row.recipient, row.type, subject, row.state, row.attempt_count
            print(*columns, row.error, sep="\t")
    elif args.action == "test":
        if (delivery := services.send_test(_get_rule(project, args.number))).error:
            raise InputError(delivery.error)
        print_message(f"{delivery.subject}: sent to {delivery.recipient}.")
    elif args.action == "edit":
        log_and_print(project, services.edit_rule(_get_rule(project, args.number), **filters))
    elif args.action == "remove":
        log_and_print(project, services.remove_rule(_get_rule(project, args.number)))
    else:
        log_and_print(project, services.set_rule_paused(_get_rule(project, args.number), args.action == "pause"))


def _get_rule(project: Project, rule_id: int) -> Rule:
    if (rule := project.alert_rules.filter(pk=rule_id).first()) is None:
        raise InputError(f"{project.slug} has no alert rule {rule_id}. See: newsjury alert list {project.slug}")
    return rule

import argparse
from dataclasses import fields

from newsjury.management.audit import log_and_print
from newsjury.management.flags import add_actions
from newsjury_annotation.selectors.stories import STATE_FILTERS, StoryFilter, get_story
from newsjury_annotation.services.gold import mark_as_gold, unmark_gold
from newsjury_annotation.services.projects import get_project
from newsjury_annotation.services.rulings import describe_ruling, record_ruling
from newsjury_annotation.services.story_edits import EDITABLE_FIELDS, edit_story, set_stories_excluded

ACTIONS = {
    "edit": "change a story's text, time, symbol or topics",
    "gold": "make a story gold or practice, or change its answer",
    "ordinary": "turn a gold or practice story back into an ordinary one",
    "rule": "record or change a ruling",
    "exclude": "exclude the stories that meet every condition",
    "include": "include the excluded stories that meet every condition",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser, **ACTIONS)
    for name, action in actions.items():
        if name not in ("exclude", "include"):
            action.add_argument("id")
            continue
        action.add_argument("--id", default="")
        action.add_argument("--import", dest="import_number", type=int, metavar="NUMBER", help="see import-list")
        action.add_argument("--column", default="", help="a metadata column")
        action.add_argument("--value", default="", help="its value (default: blank)")
        action.add_argument("--words", dest="q", default="", metavar="WORDS", help="in the headline or the text")
        action.add_argument("--symbol", default="")
        action.add_argument("--topic", default="")
    actions["exclude"].add_argument("--state", choices=STATE_FILTERS)
    for name in EDITABLE_FIELDS:
        actions["edit"].add_argument(f"--{name.replace('_', '-')}")
    actions["rule"].add_argument("label")
    actions["gold"].add_argument("label")
    actions["gold"].add_argument("--reason", default="", help="shown with a practice story's answer")
    actions["gold"].add_argument("--practice", action="store_true", help="show it with the guidelines")


def run(args: argparse.Namespace) -> None:
    project, values = get_project(args.slug), {name: value for name, value in vars(args).items() if value is not None}
    if args.action in ("exclude", "include"):
        conditions = {field.name: values[field.name] for field in fields(StoryFilter) if field.name in values}
        summary = set_stories_excluded(project, StoryFilter(**conditions), excluded=args.action == "exclude")
        log_and_print(project, summary)
        return
    story = get_story(project, args.id)
    if args.action == "edit":
        log_and_print(project, edit_story(story, **{name: values[name] for name in EDITABLE_FIELDS if name in values}))
    elif args.action == "gold":
        log_and_print(project, mark_as_gold(story, args.label, args.reason, practice=args.practice))
    elif args.action == "ordinary":
        log_and_print(project, unmark_gold(story))
    else:
        log_and_print(project, describe_ruling(record_ruling(story, args.label, allow_blind=False)))

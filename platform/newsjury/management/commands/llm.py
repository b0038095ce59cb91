import argparse
from pathlib import Path

from newsjury.management import llm_vote

PROJECT_ACTIONS = {
    "add": "add a model voter to a project, or change it; a changed prompt is a new version",
    "try": "ask it about 20 stories, and compare with people's votes",
    "run": "have it vote on every story, or resume; in a live project, also on arrival",
    "stop": "cancel its jobs, and end its votes on arrival",
    "remove": "delete a version that has no votes",
    "list": "show each version's votes and spending, and the providers",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="action", required=True)
    llm_vote.add_arguments(subparsers.add_parser("vote", help="write a model's votes on a file, without a project"))
    actions = {name: subparsers.add_parser(name, help=text) for name, text in PROJECT_ACTIONS.items()}
    for action in actions.values():
        action.add_argument("slug", help="the project's short name")
    _add_voter_flags(actions["add"])
    for name in ("try", "run", "stop", "remove"):
        actions[name].add_argument("voter", nargs="?", help="the model voter's name, if the project has several")
        actions[name].add_argument("--version", type=int, metavar="N", help="default: the latest")
    for name in ("try", "run"):
        help_text = "the most that all of this version's requests may cost (default: as last set)"
        actions[name].add_argument("--budget", type=float, metavar="X", help=help_text)


def _add_voter_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="its name, as the provider lists it")
    parser.add_argument("--provider", metavar="NAME", help="as `llm list` shows it; needed if there are several")
    parser.add_argument("--name", default="", metavar="VOTER", help="the voter's name (default: the model's)")
    prompt = parser.add_mutually_exclusive_group()
    prompt.add_argument("--instructions", type=Path, metavar="FILE", help="the prompt, as a UTF-8 text file")
    prompt.add_argument("--default-prompt", action="store_true", help="build the prompt from the project again")
    parser.add_argument(
        "--scores", dest="gives_scores", action=argparse.BooleanOptionalAction, help="ask for a score from -1 to 1"
    )
    for name in ("input", "output"):
        parser.add_argument(f"--{name}-price", type=float, metavar="X", help=f"per million {name} tokens")
    parser.add_argument("--knowledge-cutoff", metavar="DATE", help="the end of the model's training data")
    parser.add_argument("--concurrency", type=int, metavar="N", help="requests at a time")
    parser.add_argument("--max-output-tokens", type=int, metavar="N", help="per reply, including reasoning")


def run(args: argparse.Namespace) -> None:
    if args.action == "vote":
        llm_vote.run(args)
    else:
        # Imported here, because it needs Django, and `vote` runs without it.
        from newsjury.management import llm_project

        llm_project.run(args)

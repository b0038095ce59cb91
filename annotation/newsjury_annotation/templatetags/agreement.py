from typing import Any

from django import template

from newsjury_annotation.models import Project
from newsjury_annotation.records import to_records

register = template.Library()
MAX_ROWS = 15


@register.inclusion_tag("annotation/agreement_board.html", takes_context=True)
def agreement_board(context: template.Context, project: Project) -> dict[str, Any]:
    """Render the voters of `project` ranked by agreement, which replaces the leaderboard until there are outcomes."""
    from newsjury_annotation.selectors.agreement import Agreement

    table, by_outcomes = Agreement.for_project(project).score_people()
    # Weight each difference by the square root of its vote count.
    scores = (table["accuracy"] - table["peer_accuracy"]) * table["n"] ** 0.5
    leaders = table.assign(score=scores).nlargest(MAX_ROWS, "score")
    rows = [] if by_outcomes else to_records(leaders)
    return {"project": project, "is_admin": context.get("is_admin"), "rows": rows, "weak": int(table["weak"].sum())}

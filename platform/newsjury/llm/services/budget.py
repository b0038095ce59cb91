"""One budget for the jobs of a version that run at the same time. Each spends only the allowance that it holds."""

import math

from django.db.models import F, Sum

from newsjury.jobs.models import Job
from newsjury.llm.models import Allowance, VoterVersion
from newsjury_annotation.db import lock_row, write_transaction


@write_transaction()
def reserve_allowance(
    version: VoterVersion, job: Job, *, max_amount: float = math.inf, share: float = 1.0
) -> float | None:
    """Give `job` a `share` of the free budget of `version`, up to `max_amount`, in place of its earlier allowance.

    Returns the amount, or None if there is no budget.
    """
    lock_row(VoterVersion, version.pk)
    version.refresh_from_db(fields=["budget", "spent"])
    if version.budget is None:
        return None
    others = version.allowances.filter(job__state=Job.State.RUNNING, amount__gt=0).exclude(job=job)
    free_amount = version.budget - version.spent - others.aggregate(total=Sum("amount", default=0.0))["total"]
    amount = float(max(min(free_amount * share, max_amount), 0))
    Allowance.objects.update_or_create(job=job, defaults={"version": version, "amount": amount})
    return amount


def record_spending(version: VoterVersion, job: Job, amount: float) -> None:
    """Move `amount`, which is negative for a refund, from the allowance of `job` to the spending of `version`."""
    if amount:
        VoterVersion.objects.filter(pk=version.pk).update(spent=F("spent") + amount)
        Allowance.objects.filter(job=job).update(amount=F("amount") - amount)

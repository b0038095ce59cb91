"""The per-member rate limit. Labelling operations are exempt, so that no vote is rejected."""

from django.db import connection
from django.http import HttpRequest
from django.utils import timezone
from ninja.throttling import BaseThrottle

from newsjury_annotation.db import write_transaction
from newsjury_annotation.permissions import get_api_member

MAX_REQUESTS_PER_MINUTE = 600

_INCREMENT_SQL = """
INSERT INTO api_usage (member_id, minute, request_count) VALUES (%(member)s, %(minute)s, %(cost)s)
ON CONFLICT (member_id) DO UPDATE SET minute = excluded.minute,
    request_count = %(cost)s + CASE WHEN api_usage.minute = excluded.minute THEN api_usage.request_count ELSE 0 END
WHERE api_usage.minute <> excluded.minute OR api_usage.request_count < %(limit)s
"""


def consume_allowance(request: HttpRequest, cost: int = 1) -> bool:
    """Count `request` as `cost` requests, and return whether it is within the limit. A rejection writes nothing."""
    member_id, minute = get_api_member(request).pk, int(timezone.now().timestamp()) // 60
    parameters = {"member": member_id, "minute": minute, "cost": cost, "limit": MAX_REQUESTS_PER_MINUTE}
    with write_transaction(), connection.cursor() as cursor:
        cursor.execute(_INCREMENT_SQL, parameters)
        return bool(cursor.rowcount)


class MemberThrottle(BaseThrottle):
    """Limits each member to `MAX_REQUESTS_PER_MINUTE` across all processes."""

    def allow_request(self, request: HttpRequest) -> bool:
        return consume_allowance(request)

    def wait(self) -> float:
        return 60 - timezone.now().timestamp() % 60

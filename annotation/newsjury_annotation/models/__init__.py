from newsjury_annotation.models.batches import (
    Batch,
    LabelRequest,
    Lease,
    QuotaInvalidation,
    StoryQuota,
    Submission,
    SymbolWatermark,
)
from newsjury_annotation.models.members import Invitation, Member, PasswordLink, Role, Token, User, Voter
from newsjury_annotation.models.outcomes import Outcome, PriceBlock
from newsjury_annotation.models.projects import AuditLogEntry, Group, Guideline, Project
from newsjury_annotation.models.revisions import ArchivedVote, CompanyRevision, ReplacedBars, StoryRevision
from newsjury_annotation.models.stories import Company, Gold, Story
from newsjury_annotation.models.uploads import Upload
from newsjury_annotation.models.votes import Exposure, Vote

__all__ = [
    "ArchivedVote",
    "AuditLogEntry",
    "Batch",
    "Company",
    "CompanyRevision",
    "Exposure",
    "Gold",
    "Group",
    "Guideline",
    "Invitation",
    "LabelRequest",
    "Lease",
    "Member",
    "Outcome",
    "PasswordLink",
    "PriceBlock",
    "Project",
    "QuotaInvalidation",
    "ReplacedBars",
    "Role",
    "Story",
    "StoryQuota",
    "StoryRevision",
    "Submission",
    "SymbolWatermark",
    "Token",
    "Upload",
    "User",
    "Vote",
    "Voter",
]

"""Language models as voters. The providers' clients, which the `llm` extra installs, load on first use."""

from newsjury_ensemble.llm.budget import Pricing, estimate_cost
from newsjury_ensemble.llm.collection import MAX_CONCURRENCY, Summary, collect_replies
from newsjury_ensemble.llm.prompt import Example, Prompt, Story, build_instructions
from newsjury_ensemble.llm.provider import Provider, ProviderError
from newsjury_ensemble.llm.reply import ABSTENTION_DESCRIPTIONS, Abstention, Reply
from newsjury_ensemble.llm.voter import Voter

__all__ = [
    "ABSTENTION_DESCRIPTIONS",
    "MAX_CONCURRENCY",
    "Abstention",
    "Example",
    "Pricing",
    "Prompt",
    "Provider",
    "ProviderError",
    "Reply",
    "Story",
    "Summary",
    "Voter",
    "build_instructions",
    "collect_replies",
    "estimate_cost",
]

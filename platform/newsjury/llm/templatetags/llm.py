from django import template

from newsjury.llm.selectors.versions import format_amount

register = template.Library()
register.filter("amount", format_amount)

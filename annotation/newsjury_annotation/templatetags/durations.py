from django import template

from newsjury_ensemble.durations import format_duration

register = template.Library()
register.filter("duration", format_duration)

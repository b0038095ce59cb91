from django import template

from newsjury_annotation.selectors.sealing import is_story_sealed

register = template.Library()
register.filter("is_sealed", is_story_sealed)

from django.apps import AppConfig


class AnnotationConfig(AppConfig):
    name = "newsjury_annotation"
    label = "annotation"

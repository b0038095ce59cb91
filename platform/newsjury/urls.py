from django.urls import include, path

_APPS = (
    "accounts",
    "projects",
    "jobs",
    "transfer",
    "forecasting",
    "analysis",
    "estimates",
    "live",
    "routing",
    "feeds",
    "alerts",
    "llm",
    "operation",
    "api",
)

urlpatterns = [path("", include("newsjury_annotation.urls"))]
urlpatterns += [path("", include(f"newsjury.{app}.urls")) for app in _APPS]

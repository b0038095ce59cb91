from django.urls import path, re_path

from newsjury.api import views
from newsjury.api.root import api

urlpatterns = [
    path("p/<slug:slug>/api/", views.connect_program, name="project-api"),
    path("api/v1/openapi.json", views.get_openapi_document, name="api-schema"),
    path("api/v1/docs", views.show_reference, name="api-docs"),
    path("api/v1/", api.urls),
    re_path(r"^api/v1/projects/", views.reject_unknown_path),
]

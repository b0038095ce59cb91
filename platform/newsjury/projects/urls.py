from django.urls import path

from newsjury.projects import views

urlpatterns = [
    path("", views.list_projects, name="home"),
    path("new/", views.create_project, name="new-project"),
    path("start/", views.create_project_from_files, name="start"),
    path("p/<slug:slug>/", views.show_overview, name="project"),
    path("p/<slug:slug>/record/", views.show_member_record, name="record"),
    path("p/<slug:slug>/settings/", views.edit_settings, name="settings"),
    path("p/<slug:slug>/log/", views.show_audit_log, name="log"),
]

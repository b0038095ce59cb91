from django.urls import path

from newsjury.llm import views

urlpatterns = [
    path("p/<slug:slug>/language-models/", views.list_voters, name="llm-voters"),
    path("p/<slug:slug>/language-models/new/", views.edit_voter, name="add-llm-voter"),
    path("p/<slug:slug>/language-models/<int:pk>/", views.manage_version, name="llm-voter"),
    path("p/<slug:slug>/language-models/<int:pk>/edit/", views.edit_voter, name="edit-llm-voter"),
    path("p/<slug:slug>/language-models/<int:pk>/abstentions/", views.list_abstentions, name="llm-abstentions"),
]

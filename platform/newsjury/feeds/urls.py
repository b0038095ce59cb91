from django.urls import path

from newsjury.feeds import views

urlpatterns = [
    path("p/<slug:slug>/feeds/", views.manage_feeds, name="feeds"),
    path("p/<slug:slug>/feeds/<int:pk>/", views.change_feed, name="edit-feed"),
]

from django.urls import path

from newsjury.routing import views

urlpatterns = [path("p/<slug:slug>/routing/", views.show_routing, name="routing")]

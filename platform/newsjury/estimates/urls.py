from django.urls import path

from newsjury.estimates import views

urlpatterns = [
    path("p/<slug:slug>/estimates/", views.open_estimates, name="estimates"),
    path("p/<slug:slug>/estimates/<int:pk>/", views.show_estimate, name="estimate"),
    path("p/<slug:slug>/estimates/<int:pk>/<str:name>", views.download_estimate, name="estimate-download"),
]

from django.urls import path

from newsjury.forecasting import views

urlpatterns = [
    path("p/<slug:slug>/final-labels/", views.show_final_labels, name="final-labels"),
    path("p/<slug:slug>/alt-test/", views.show_alt_test, name="alt-test"),
    path("p/<slug:slug>/models/", views.show_models, name="models"),
    path("p/<slug:slug>/models/choose/", views.select_models, name="choose-models"),
]

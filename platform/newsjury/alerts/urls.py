from django.urls import path

from newsjury.alerts import views

urlpatterns = [
    path("p/<slug:slug>/alerts/", views.manage_alerts, name="alerts"),
    path("p/<slug:slug>/alerts/<int:pk>/", views.change_rule, name="edit-alert"),
    path("alerts/<slug:token>/", views.manage_subscription, name="alert-subscription"),
]

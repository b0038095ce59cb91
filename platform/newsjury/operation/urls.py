from django.urls import path

from newsjury.operation import views

urlpatterns = [
    path("livez", views.check_liveness, name="alive"),
    path("healthz", views.check_readiness, name="ready"),
    path("status/", views.show_status, name="status"),
]

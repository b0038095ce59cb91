from django.urls import path

from newsjury.live import views

urlpatterns = [path("p/<slug:slug>/ledger/", views.show_ledger, name="ledger")]

from django.urls import path

from newsjury.jobs import views

urlpatterns = [
    path("p/<slug:slug>/retraining/", views.manage_retraining, name="retraining"),
    path("p/<slug:slug>/jobs/<int:pk>/", views.show_job, name="job"),
    path("p/<slug:slug>/jobs/<int:pk>/cancel/", views.post_cancellation, name="cancel-job"),
]

from django.urls import path

from newsjury.accounts import views

urlpatterns = [
    path("login/", views.sign_in, name="login"),
    path("logout/", views.sign_out, name="logout"),
    path("setup/<slug:token>/", views.create_first_admin, name="setup"),
    path("password/", views.change_password, name="change-password"),
    path("password/forgotten/", views.request_password_reset, name="forgotten-password"),
    path("password/address/", views.change_email, name="change-address"),
    path("password/<int:pk>/<slug:token>/", views.set_password, name="set-password"),
]

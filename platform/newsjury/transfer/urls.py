from django.urls import path

from newsjury.transfer import views

urlpatterns = [
    path("p/<slug:slug>/import/", views.manage_imports, name="import"),
    path("p/<slug:slug>/import/<int:pk>/rejected.csv", views.download_rejections, name="rejected"),
    path("p/<slug:slug>/import/history/", views.list_imports, name="import-history"),
    path("p/<slug:slug>/import/history/<int:number>/undo/", views.undo_import, name="import-undo"),
    path("p/<slug:slug>/import/history/<int:number>/votes.csv", views.download_removed_votes, name="removed-votes"),
    path("p/<slug:slug>/labels/", views.edit_labels, name="labels"),
    path("p/<slug:slug>/export/", views.list_exports, name="export"),
    path("p/<slug:slug>/export/<slug:name>.<slug:format>", views.download_table, name="download"),
]

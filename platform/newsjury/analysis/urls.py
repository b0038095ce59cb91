from django.urls import include, path

from newsjury.analysis import views
from newsjury.analysis.explanations.views import explain_jury_forecast, explain_model_votes, explain_text

project_patterns = [
    path("leaderboard/", views.show_results, name="leaderboard"),
    path("leaderboard/<slug:key>/", views.show_results, name="results"),
    path("voter/", views.show_voter, name="voter"),
    path("signal/", views.show_signal, name="signal"),
    path("story/", views.show_story, name="story-results"),
    path("seal/", views.manage_seal, name="seal"),
    path("report/", views.show_report, name="hand-over"),
    path("report.html", views.download_artifact, {"name": "report.html"}, name="report"),
    path("bundle.zip", views.download_artifact, {"name": "bundle.zip"}, name="bundle"),
    path("stories/<int:pk>/jury/", explain_jury_forecast, name="explained"),
    path("models/vote/", explain_model_votes, name="model-vote"),
    path("models/text/", explain_text, name="model-text"),
]

urlpatterns = [path("p/<slug:slug>/", include(project_patterns))]

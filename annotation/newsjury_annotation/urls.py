from django.urls import include, path, re_path

from newsjury_annotation.views import groups, instructions, invitations, labelling, people, prolific, review, stories

project_patterns = [
    path("label/", labelling.show_labelling, name="label"),
    path("welcome/", labelling.show_welcome, name="welcome"),
    path("guidelines/", labelling.show_guidelines, name="guidelines"),
    path("stories/", stories.list_stories, name="stories"),
    path("stories/<int:pk>/", stories.show_story, name="story"),
    path("sample/", stories.manage_sample, name="sample"),
    path("agreement/", review.show_agreement, name="agreement"),
    path("review/", review.show_review, name="review"),
    re_path(r"^review/(?P<queue>blind|disputed)/$", review.open_next_ruling, name="next-ruling"),
    path("people/", people.list_people, name="people"),
    path("people/<int:pk>/", people.manage_person, name="person"),
    path("people/prolific/", prolific.match_submissions, name="prolific-submissions"),
    path("groups/", groups.list_groups, name="groups"),
    path("groups/new/", groups.edit_group, name="new-group"),
    path("groups/<int:pk>/", groups.edit_group, name="group"),
    path("instructions/", instructions.edit_instructions, name="instructions"),
    path("gold/", instructions.manage_gold, name="gold"),
]

urlpatterns = [
    path("join/<slug:secret>/", invitations.join_project, name="join"),
    path("p/<slug:slug>/", include(project_patterns)),
]

"""A training corrects the sentiment index with the project's sample."""

import pandas as pd

from newsjury.estimates.sample import attach_sample
from newsjury_annotation.models import Story
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.services.story_edits import edit_story
from newsjury_ensemble.estimation import fit_estimator
from newsjury_ensemble.study.sections.sentiment import correct_sentiment


def test_sentiment_index_is_corrected_once_a_sample_is_labelled(study):
    def compute_index():
        evidence = attach_sample(study.project, load_evidence(study.project))
        return correct_sentiment(evidence, pd.Series(True, index=evidence.stories.index))[0].mean()

    study.import_labels(list(study.truth)[:40])
    assert compute_index() == 1
    study.import_labels(study.draw_wave(50))
    assert compute_index() < 0.7


def test_training_ignores_outdated_labels_and_a_selectively_excluded_sample(study):
    keys = study.draw_wave(20)
    study.import_labels(keys, "votes", voter="bob")
    study.import_labels(keys[:1])
    for key in keys[:2]:
        edit_story(study.news.get_story(key), text=f"Another story than {key}")
    evidence = attach_sample(study.project, load_evidence(study.project))
    assert fit_estimator(evidence, evidence.sample).missing_count == 1
    Story.objects.filter(key__in=keys[:8]).update(excluded=True)
    assert attach_sample(study.project, load_evidence(study.project)).sample is None

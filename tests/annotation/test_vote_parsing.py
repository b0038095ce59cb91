"""Files, the API and the aggregators apply the same rules to a vote's probabilities."""

import pandas as pd
import pytest

from newsjury_annotation.models import Vote
from newsjury_ensemble import InputError
from newsjury_ensemble.aggregators import Majority

LABELS = ("positive", "non-positive")


@pytest.fixture
def project(make_project):
    return make_project(story_count=1)


def post_vote(project, values):
    client = project.create_api_client("ann")
    client.lease_batch()
    return client.post("votes", story="s1", probabilities=dict(zip(LABELS, values, strict=True))).status_code


def import_vote(project, values):
    columns = {f"p_{label}": [value] for label, value in zip(LABELS, values, strict=True)}
    project.import_table("votes", pd.DataFrame({"story": "s1", "voter": "bo", **columns}))


@pytest.mark.parametrize("values", [(0.6, 0.385), (0.6, 0.415), (0.7, 0.3)])
def test_sum_within_tolerance_is_stored_alike_from_file_and_api(project, values):
    assert post_vote(project, values) == 200
    import_vote(project, values)
    import_vote(project, values)
    from_api, from_file = Vote.objects.order_by("id").values_list("label", "probabilities")
    assert from_api == from_file == ("positive", pytest.approx([value / sum(values) for value in values]))
    assert Majority(LABELS).predict({"ann": dict(zip(LABELS, values, strict=True))}).label == "positive"


@pytest.mark.parametrize("values", [(0.6, 0.375), (0.6, 0.425), (1.01, -0.01)])
def test_invalid_probabilities_are_rejected_by_file_api_and_aggregator(project, values):
    assert post_vote(project, values) == 422
    with pytest.raises(InputError, match=r"line 2|row 1"):
        import_vote(project, values)
    with pytest.raises(InputError, match="sum to 1"):
        Majority(LABELS).predict({"ann": dict(zip(LABELS, values, strict=True))})
    assert not Vote.objects.exists()

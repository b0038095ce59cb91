"""`newsjury estimate SLUG`."""

import io

import pandas as pd
import pytest

from newsjury import cli
from newsjury.estimates.sample import get_drawn_rows, load_sample


@pytest.fixture
def run_estimate(monkeypatch, capsysbinary):
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)

    def run(*arguments):
        cli._run_command(["estimate", "news", *arguments])
        return capsysbinary.readouterr().out.decode()

    return run


def test_command_plans_draws_and_writes_the_table_of_the_page(study, run_estimate):
    with pytest.raises(ValueError, match="has no random sample"):
        run_estimate("--by", "outlet")
    assert "Pay: " in run_estimate("--by", "outlet", "--margin", "0.2")
    assert load_sample(study.project).empty
    run_estimate("--by", "outlet", "--draw")
    assert "still need a label" in run_estimate("--by", "outlet", "--draw")
    sample = get_drawn_rows(load_sample(study.project))
    assert set(sample["wave"]) == {1}
    study.import_labels(sample["story"].tolist())
    table = pd.read_csv(io.StringIO(run_estimate("--by", "outlet")))
    pd.testing.assert_frame_equal(table, pd.DataFrame(study.compute_result()["shares"]), check_dtype=False, atol=1e-5)


@pytest.mark.parametrize(
    "flags", [["--random-sample"], ["--labels", "a,b"], ["--margin", "5"], ["--draw", "--by", "x"]]
)
def test_command_refuses_bad_flags(study, run_estimate, flags):
    with pytest.raises(ValueError, match=r"own data|between|outlet"):
        run_estimate(*flags)
    assert study.project.estimates.count() == 1

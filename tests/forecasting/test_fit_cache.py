import pandas as pd

from newsjury_ensemble.progress import null_progress


def test_retraining_reuses_cached_fits_until_upgrade(project, simulate_upgrade, monkeypatch):
    from newsjury.jobs.services import run_job_inline
    from newsjury.transfer.exports import get_table
    from newsjury_ensemble.learners.training import Trainer

    fit_calls, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, *arguments: fit_calls.append(1) or fit(self, *arguments))

    def run_training():
        fit_calls.clear()
        run_job_inline("train", project.project, null_progress)
        return len(fit_calls), pd.concat(get_table(project.project, "forecasts"))

    (first_fit_count, forecasts), (second_fit_count, repeated_forecasts) = run_training(), run_training()
    assert second_fit_count == 2 < first_fit_count
    pd.testing.assert_frame_equal(repeated_forecasts, forecasts)
    simulate_upgrade()
    assert run_training()[0] == first_fit_count

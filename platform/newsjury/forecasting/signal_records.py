"""A training's signal records: the arrays from which signal pages and the `signals` export are computed."""

from collections.abc import Iterator

import pandas as pd
from django.core.files.storage import default_storage

from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import exposes_sealed_period, require_training
from newsjury_annotation.models import Project
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.signals.daily_prices import DailyPrices
from newsjury_ensemble.signals.data import (
    Record,
    SignalData,
    StoryReturns,
    TargetReturns,
    deserialize_record,
    serialize_record,
)
from newsjury_ensemble.signals.table import assemble_signal_table, choose_factor_target
from newsjury_ensemble.signals.values import SignalSet
from newsjury_ensemble.signals.windows import PricePath
from newsjury_ensemble.targets import is_return_target

_FILE_STEMS = {
    DailyPrices: "signal-prices",
    SignalSet: "signal-values",
    TargetReturns: "signal-returns",
    StoryReturns: "signal-events",
    PricePath: "signal-path",
}
_REPORTED_SETTINGS = ("benchmark", "reaction", "primary_target", "primary_voter")


def _get_filename(record_type: type[Record], target: str = "") -> str:
    return f"{_FILE_STEMS[record_type]}{target and '-'}{target}.npz"


def _save_record(training: Training, record: Record, target: str = "") -> None:
    artifacts.save_file(training, _get_filename(type(record), target), serialize_record(record))


def save_records(training: Training, data: SignalData) -> None:
    """Store every record of `data` with `training`."""
    _save_record(training, data.daily)
    for target in data.targets:
        _save_record(training, data.build_signals(target), target)
        _save_record(training, data.target_returns[target], target)
        _save_record(training, data.build_story_returns(target), target)
        _save_record(training, data.build_path(target), target)


def require_records(training: Training) -> None:
    """Raise `InputError` if `training` was stored by a version without signals."""
    if not default_storage.exists(training.get_path(_get_filename(DailyPrices))):
        raise InputError("The latest results are from an earlier version, and have no signals. Retrain the project.")


def load_record(training: Training, record_type: type[Record], target: str = "") -> Record:
    """Return the record of `record_type` that `training` stored for `target`."""
    return deserialize_record(record_type, artifacts.load_file(training, _get_filename(record_type, target)))


def list_targets(training: Training) -> list[str]:
    """Return the return targets of `training`."""
    return [name for name in training.targets if is_return_target(name)]


def get_settings(training: Training) -> Settings:
    """Return the settings that describe the records of `training`, with its project's current `half_life`."""
    stored = {name: training.settings[name] for name in _REPORTED_SETTINGS}
    return Settings(**stored, half_life=training.project.settings.half_life)


def load_signal_table(project: Project) -> pd.DataFrame:
    """Return the signals of the current training of `project`, indexed by date and asset, without sealed dates."""
    if exposes_sealed_period(project, training := require_training(project)):
        raise InputError("The latest results were made before the test period was sealed. Wait for the retraining.")
    require_records(training)
    settings = get_settings(training)
    target = choose_factor_target(list_targets(training), settings.primary_target)
    signals = load_record(training, SignalSet, target) if target else None
    return assemble_signal_table(signals, load_record(training, DailyPrices), settings.half_life)


def iter_signals(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the table of `load_signal_table` with `date` and `asset` as text columns."""
    table = load_signal_table(project)
    keys = table.index.to_frame(index=False)
    yield pd.concat([keys.assign(date=keys["date"].dt.strftime("%Y-%m-%d")), table.reset_index(drop=True)], axis=1)

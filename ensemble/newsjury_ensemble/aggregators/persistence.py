"""Save aggregators with a format version, and load those that earlier releases pickled."""

import io
import pickle
from copy import copy, deepcopy
from dataclasses import fields as get_fields
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from newsjury_ensemble.aggregators._confusion_mixture import MAX_LOG_ODDS, MixedVoteLikelihood
from newsjury_ensemble.aggregators._method_mixture import MethodState
from newsjury_ensemble.aggregators._program_check import ProgramCheck
from newsjury_ensemble.aggregators.jury import Jury
from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.exceptions import InputError

FORMAT_VERSION = 1
"""Increment it with any change to a pickled class, and migrate the previous version in `load`."""
_HEADER = b"newsjury-aggregators "
_PACKAGE = "newsjury_ensemble.aggregators."

# The classes that 0.2.0 and 0.3.0 pickled: the current path of each, and its renamed attributes as `old=new`.
_AGGREGATOR = "roster=registry _issued=_prediction_count"
_LIKELIHOOD = "said=labels shares=weights base=base_rate evidence=log_likelihood belief=posterior number=story_index"
_METHOD_STATE = "ballot=votes opinions=forecasts reading=likelihood text=text_features votes=vote_features"
_RENAMES = {
    "aggregator.Answer": "base.Prediction verdict=state ticket=prediction_id",
    "aggregator.Reason": "base.VoteContribution",
    "aggregator.Verdict": "base.PredictionState ballot=votes",
    "ballot.Ballot": "votes.VoteArrays soft=is_soft programs=is_program seats=capacity",
    "ballot.Numbers": "votes.NameIndex",
    "ballot.Roster": "votes.IndexRegistry favoured=tie_break_index _columns=_label_indexes _certain=_one_hot "
    "_known=_voter_cache",
    "ballot.Vote": "votes.Vote",
    "best_crowd.BestCrowd": f"best_crowd.BestCrowd {_AGGREGATOR} _frozen=_is_frozen _errors=_error_rates "
    "_wait=_median_countdown",
    "best_crowd.Chosen": "best_crowd.BestCrowdState ballot=votes members=is_member count=member_count",
    "confusion_mixture.ConfusionMixture": "_confusion_mixture.ConfusionMixture",
    "confusion_mixture.MixedReading": f"_confusion_mixture.MixedVoteLikelihood {_LIKELIHOOD}",
    "dawid_skene.DawidSkene": f"dawid_skene.DawidSkene {_AGGREGATOR} reliability=model",
    "dawid_skene.Posterior": "dawid_skene.DawidSkeneState ballot=votes reading=likelihood",
    "experts.Experts": "exponential_weights.ExpertEnsembles roster=registry earnings=rewards _heard=_has_voted",
    "experts.Testimony": "exponential_weights.ExpertState used=vote_counts mixed=probabilities",
    "exponential_weights.Earnings": "exponential_weights.ExpertRewards favoured=tie_break_index _returns=_return_count",
    "exponential_weights.ExponentialWeights": f"exponential_weights.ExponentialWeights {_AGGREGATOR} earnings=rewards",
    "exponential_weights.Weighted": "exponential_weights.ExponentialWeightsState ballot=votes votes=expert_votes",
    "hedge.Blend": "_hedge.Blend logs=log_weights _every=_experts",
    "hedge.Hedge": "_hedge.Hedge logs=log_weights _outcomes=_outcome_count",
    "history.History": "_vote_history.VoteHistory dropped=dropped_count said=labels beliefs=posteriors "
    "resolved=is_resolved _votes=_vote_count",
    "jury.Deliberation": f"jury.JuryState {_METHOD_STATE}",
    "jury.Jury": f"jury.Jury {_AGGREGATOR}",
    "majority.Majority": f"majority.Majority {_AGGREGATOR}",
    "methods.MethodMixture": "_method_mixture.MethodMixture reliability=confusion_mixture _singles=_voter_weights "
    "_top=_method_weights _seats=_capacity",
    "methods.MethodState": f"_method_mixture.MethodState {_METHOD_STATE}",
    "panel.Entry": "panel.VoterForecast",
    "panel.Hearing": "panel.PanelState ballot=votes",
    "panel.Panel": f"panel.Panel {_AGGREGATOR}",
    "programs.ProgramModel": "_program_model.ProgramModel",
    "reliability.Reading": f"_confusion_model.VoteLikelihood {_LIKELIHOOD}",
    "reliability.Reliability": "_confusion_model.ConfusionModel favoured=tie_break_index wary=is_robust "
    "blocs=copier_clusters _changed=_drift _refit_at=_next_refit _blocs_at=_next_cluster_search",
    "stack.Features": "_online_regression.Features own=specific",
    "stack.Stack": "_online_regression.OnlineLogisticRegression _spread=_prior_variances _own_spread=_voter_variance "
    "_own=_voter_weights",
}


def save(value: object, file: str | Path | BinaryIO) -> None:
    """Write `value` to `file` with the format version. A path is replaced atomically.

    `value` is an aggregator, or any picklable object that holds aggregators and their open predictions.
    """
    with open_atomic(file) as output_file:
        output_file.write(b"%s%d\n" % (_HEADER, FORMAT_VERSION))
        pickle.dump(value, output_file)


def load(file: str | Path | BinaryIO) -> Any:
    """Return the value in `file`, which `save` wrote, or `pickle.dump` under any release since 0.2.0.

    Loading runs code, so load only your own files. Raises `InputError` if a later release wrote `file`.
    """
    content = Path(file).read_bytes() if isinstance(file, str | Path) else file.read()
    if not content.startswith(_HEADER):
        # The copy replaces each `_LegacyObject`, and preserves shared references.
        return deepcopy(_LegacyUnpickler(io.BytesIO(content)).load())
    version, _, content = content.removeprefix(_HEADER).partition(b"\n")
    if int(version) > FORMAT_VERSION:
        raise InputError(f"The file has format version {int(version)}, above {FORMAT_VERSION}. Upgrade newsjury.")
    return pickle.loads(content)


class _LegacyUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        old_path = f"{module}.{name}".removeprefix(_PACKAGE)
        if not module.startswith(_PACKAGE) or old_path not in _RENAMES:
            return super().find_class(module, name)
        new_path, *renames = _RENAMES[old_path].split()
        new_class = super().find_class(*f"{_PACKAGE}{new_path}".rsplit(".", 1))
        return type(name, (_LegacyObject,), {"old_path": old_path, "new_class": new_class}) if renames else new_class


class _LegacyObject:
    """Holds the attributes of an unpickled object under their old names. Its deep copy is the migrated object."""

    old_path: ClassVar[str]
    new_class: ClassVar[Any]

    def __setstate__(self, state: Any) -> None:
        # The state of a class with slots is a pair.
        self.fields = state[1] if isinstance(state, tuple) else state

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        instance = self.new_class.__new__(self.new_class)
        fields = _rename_fields(self.old_path, deepcopy(self.fields, memo))
        for name, value in _upgrade_from_0_2_0(self.old_path, fields).items():
            setattr(instance, name, value)
        if isinstance(instance, Jury):
            # Earlier releases kept no such record, so routing checks the programs against people anew.
            instance._program_check = ProgramCheck()
        return instance


def _rename_fields(old_path: str, fields: dict[str, Any]) -> dict[str, Any]:
    new_names = dict(rename.split("=") for rename in _RENAMES[old_path].split()[1:])
    return {new_names.get(name, name): value for name, value in fields.items()}


def _upgrade_from_0_2_0(old_path: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` in the current structure. In 0.2.0, a jury was one `MethodMixture` with one full model."""
    if old_path == "reliability.Reliability":
        return {"symmetric": False} | fields
    if old_path == "jury.Jury" and "_everyone" not in fields:
        jury = Jury(fields["registry"].labels, fields["registry"].positive)
        # All weight goes to the fitted model. The symmetric one starts from a copy of its counts.
        mixture, full = jury._everyone.confusion_mixture, fields.pop("reliability")
        mixture.full, mixture.symmetric, mixture._full_log_odds = full, (copied := deepcopy(full)), MAX_LOG_ODDS
        copied.is_robust, copied.symmetric, copied._drift[:] = False, True, 0
        copied._fit_pool()
        mixture_fields = {name: fields.pop(name) for name in fields.keys() - vars(jury).keys()}
        vars(jury._everyone).update(_rename_fields("methods.MethodMixture", mixture_fields))
        return vars(jury) | fields
    if old_path == "jury.Deliberation" and "everyone" not in fields:
        full = fields["likelihood"]
        arrays = {field.name: getattr(full, field.name) for field in get_fields(full)}
        fields["likelihood"] = MixedVoteLikelihood(**arrays, components=(full, copy(full)))
        unused = dict.fromkeys(["people", "program_features", "program_probabilities"])
        everyone = MethodState(**fields)
        return {"votes": everyone.votes, "probabilities": everyone.probabilities, "everyone": everyone, **unused}
    return fields

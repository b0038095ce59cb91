"""The forecasting library of newsjury. `backtest` takes tables of stories, votes, prices and outcomes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from newsjury_ensemble.engine import backtest
    from newsjury_ensemble.estimation import estimate_shares
    from newsjury_ensemble.exceptions import InputError
    from newsjury_ensemble.results import Results
    from newsjury_ensemble.settings import Settings

__all__ = ["InputError", "Results", "Settings", "backtest", "estimate_shares"]

_MODULE_BY_NAME = {
    "backtest": "engine",
    "estimate_shares": "estimation",
    "InputError": "exceptions",
    "Results": "results",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the site and the command line start without pandas and scikit-learn.
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)

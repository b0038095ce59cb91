"""Settings for the text models: learners, features and the evaluation protocol."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator

from newsjury_ensemble.settings.fields import SettingsModel, StringList

# Each name is a module in `learners.estimators` or `text.families`.
LEARNER_DESCRIPTIONS = {
    "lr": "Logistic regression",
    "nb": "Naive Bayes",
    "svm": "Linear support vector machine",
    "cart": "One decision tree",
    "adaboost": "Boosted stumps",
    "forest": "Random forest",
}
FAMILY_DESCRIPTIONS = {
    "bow": "Words and short phrases",
    "pos": "Runs of parts of speech",
    "affect": "Pleasantness, activation and imagery",
    "lsa": "Topics by latent semantic analysis",
    "lda": "Topics by latent Dirichlet allocation",
    "frames": "Events, and the company's role in them",
    "entities": "Names of companies, people and places",
    "chars": "Pieces of words",
    "pairs": "Each word with the word that governs it",
    "comparisons": "Figures set against earlier ones",
    "direction": "Whether a good or bad thing rose or fell",
    "patterns": "The shape of sentences",
    "lexicon": "Positive and negative words",
    "lengths": "Length and word statistics",
    "keywords": "The phrases in the keywords setting",
    "hashing": "Words in a fixed number of buckets",
    "nmf": "Topics by matrix factorisation",
    "embeddings": "The meaning of the whole text",
    "columns": "Numeric columns, which must have been known at the decision time",
    "categories": "The symbol and topics",
    "returns": "The symbol's returns before the decision time",
}
LEARNERS, FAMILIES = tuple(LEARNER_DESCRIPTIONS), tuple(FAMILY_DESCRIPTIONS)
DEFAULT_FAMILIES = ("bow", "frames", "chars", "pairs", "comparisons", "direction", "patterns", "lexicon", "embeddings")
CLEANSING_STEPS = ("markup", "abbreviations", "marks", "ends", "punctuation", "currencies")

DEFAULT_PARSER = "en_core_web_sm"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"

_DEFAULT_PRESET: dict[str, Any] = {
    "features": "+".join(DEFAULT_FAMILIES),
    "numbers": "token",
    "stop_words": "none",
    "ngrams": 2,
    "weighting": "tf-idf",
    "cut_rare": 0.0,
    "cut_common": 100.0,
    "lasso": False,
    "grid_search": False,
    "threshold": "none",
}
PRESETS = {
    "default": _DEFAULT_PRESET,
    "paper": _DEFAULT_PRESET
    | {"features": "bow+frames+affect", "stop_words": "list", "ngrams": 3, "weighting": "both"},
    "textbook": _DEFAULT_PRESET
    | {
        "features": "bow",
        "skip_steps": ("ends",),
        "numbers": "drop",
        "weighting": "tf",
        "cut_rare": 30.0,
        "cut_common": 99.5,
        "lasso": True,
        "grid_search": True,
        "threshold": "accuracy",
    },
}


def _validate_choices(names: tuple[str, ...], choices: tuple[str, ...], kind: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip().lower() for name in names))
    if unknown := [name for name in names if name not in choices]:
        raise ValueError(f"{unknown[0]!r} is not a {kind}. Choose from: {', '.join(choices)}.")
    return names


class ModelSettings(SettingsModel):
    """A field left at None takes its value from the preset; see `with_preset`."""

    protocol: Literal["online", "holdout", "cv", "textbook"] = Field(
        default="online", description="how models are tested (default: online)"
    )
    train_share: float = Field(default=0.7, gt=0, lt=1, description="share of stories that holdout trains on")
    models: StringList = Field(default=LEARNERS, description=f"none, or some of {','.join(LEARNERS)} (default: all)")
    features: str = Field(default="default", description=f"default, or joined by +: {', '.join(FAMILIES)}")
    preset: Literal["default", "paper", "textbook"] = Field(
        default="default", description="features and learner settings of the paper or the textbook workflow"
    )
    panel: bool = Field(default=True, description="add model:panel, which learns people's votes, and model:final")
    refit_growth: float = Field(default=0.3, ge=0.01, le=10, description="online refits when stories grow by this much")
    train_limit: int = Field(default=50_000, ge=100, description="train on at most this many of the latest stories")

    parser: str = Field(default=DEFAULT_PARSER, description="spaCy pipeline: a package or a folder")
    encoder: str = Field(default=DEFAULT_ENCODER, description="ONNX sentence encoder: a Hub name or a folder")
    lead: int = Field(default=600, ge=50, le=20_000, description="characters of each story that are parsed")
    english_only: bool = Field(default=True, description="models abstain on stories that are not in English")
    skip_steps: StringList = Field(default=(), description=f"cleansing steps to leave out: {','.join(CLEANSING_STEPS)}")
    numbers: Literal["token", "length", "drop", "keep"] | None = Field(default=None, description="what numbers become")
    letter_case: Literal["lower", "names", "keep"] = Field(default="lower", description="which words keep capitals")
    word_form: Literal["stem", "lemma", "plain"] = Field(default="stem", description="how words are normalised")
    stop_words: Literal["none", "list"] | None = Field(default=None, description="drop spaCy's stop words")
    cut_rare: float | None = Field(default=None, ge=0, lt=100, description="drop words below this frequency percentile")
    cut_common: float | None = Field(default=None, gt=0, le=100, description="drop words above this percentile")
    ngrams: int | None = Field(default=None, ge=1, le=5, description="longest n-gram")
    weighting: Literal["tf", "tf-idf", "both"] | None = Field(default=None, description="how terms are weighted")
    min_stories: int = Field(default=2, ge=1, description="a term must occur in this many training stories")
    dimensions: int = Field(default=100, ge=2, le=1000, description="dimensions or topics of lsa, lda and nmf")
    keywords: StringList = Field(default=(), description="words or phrases that the keywords family flags")
    company_names: StringList = Field(default=(), description="names that symbols do not give away, such as XOM=Exxon")
    affect_table: str | None = Field(default=None, description="CSV of word, pleasantness, activation, imagery")
    outliers: Literal["winsorise", "trim", "keep"] = Field(default="winsorise", description="in numeric columns")
    outlier_rule: Literal["deviations", "iqr"] = Field(default="deviations", description="3 deviations or 1.5 IQR")
    scaling: Literal["standardise", "normalise"] = Field(default="standardise", description="of numeric columns")

    select: Literal["none", "chi2", "mutual-information"] = Field(default="none", description="feature selection")
    select_count: int = Field(default=2000, ge=1, description="how many features selection keeps")
    balance: Literal["none", "weights", "oversample", "undersample"] = Field(
        default="none", description="how rare labels are given equal weight"
    )
    lasso: bool | None = Field(default=None, description="L1 penalty for logistic regression")
    grid_search: bool | None = Field(default=None, description="tune each learner inside the training part")
    threshold: Literal["none", "accuracy", "f1", "mcc"] | None = Field(
        default=None, description="tune the positive label's threshold for this score"
    )

    classifiers: StringList = Field(default=(), description="Hugging Face text classifiers to add as voters")
    zero_shot: str | None = Field(default=None, description="entailment model that votes on the labels' names")
    fine_tune: str | None = Field(default=None, description="Hugging Face encoder to fine-tune as a voter")
    tuned_layers: int = Field(default=1, ge=0, description="top layers that fine-tuning changes; the rest are frozen")

    def with_preset(self) -> Self:
        """Return a copy in which every unset field has the preset's value."""
        name = "textbook" if self.protocol == "textbook" and self.preset == "default" else self.preset
        preset_values = {key: value for key, value in PRESETS[name].items() if getattr(self, key) in (None, ())}
        parts = [PRESETS[name]["features"] if part == "default" else part for part in self.features.split("+")]
        return self.model_copy(update={**preset_values, "preset": name, "features": "+".join(parts)})

    @property
    def families(self) -> tuple[str, ...]:
        """The selected families in the order of `FAMILIES`, so that `a+b` and `b+a` give the same model."""
        selected = self.with_preset().features.split("+")
        return tuple(name for name in FAMILIES if name in selected)

    @property
    def learners(self) -> tuple[str, ...]:
        return tuple(name for name in self.models if name != "none")

    @field_validator("models")
    @classmethod
    def _check_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = _validate_choices(names, (*LEARNERS, "none"), "learner")
        if "none" in names and len(names) > 1:
            raise ValueError("write none alone, or name the learners without it.")
        return names

    @field_validator("features")
    @classmethod
    def _check_features(cls, text: str) -> str:
        return "+".join(
            _validate_choices(tuple(text.replace(",", "+").split("+")), ("default", *FAMILIES), "feature family")
        )

    @field_validator("skip_steps")
    @classmethod
    def _check_steps(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _validate_choices(names, CLEANSING_STEPS, "cleansing step")

    @field_validator("company_names")
    @classmethod
    def _check_companies(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        if invalid := [pair for pair in pairs if not all(side.strip() for side in pair.partition("="))]:
            raise ValueError(f"{invalid[0]!r} should be a symbol and a name, such as XOM=Exxon.")
        return pairs

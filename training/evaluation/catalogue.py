"""The models, search spaces and sweeps of an evaluation. The CLI imports this, so it has no heavy imports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from kithrec.model.presets import ABLATIONS, PRESETS


@dataclass(frozen=True)
class ParameterRange:
    """A hyperparameter's default, and the ordered values that tuning may try."""

    default: float
    values: Sequence[float]


RATE = ParameterRange(0.01, (0.001, 0.003, 0.01, 0.03, 0.1))
SIZE = ParameterRange(64, (16, 32, 64, 128))
PENALTIES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.06, 0.12, 0.25)
MARGINS = (0.1, 0.2, 0.5, 1.0, 1.5, 2.0, 3.0)

SEARCH_SPACES: Mapping[str, Mapping[str, ParameterRange]] = {
    "BPR": {"penalty": ParameterRange(0.03, PENALTIES), "rate": RATE, "size": SIZE},
    "FISM": {
        "penalty": ParameterRange(0.03, PENALTIES),
        "alpha": ParameterRange(0.5, (0.0, 0.25, 0.5, 0.75, 1.0)),
        "rate": RATE,
        "size": SIZE,
    },
    "NeuMF": {"penalty": ParameterRange(0.03, PENALTIES), "rate": RATE, "factors": ParameterRange(32, (8, 16, 32, 64))},
    "CML": {
        "margin": ParameterRange(1.0, MARGINS),
        "covariance": ParameterRange(1, (0, 1, 10, 100)),
        "rate": RATE,
        "size": SIZE,
    },
    "LRML": {
        "margin": ParameterRange(2.0, MARGINS),
        "penalty": ParameterRange(0.001, (0, *PENALTIES)),
        "rate": RATE,
        "size": SIZE,
    },
    "SBPR": {"penalty": ParameterRange(0.03, PENALTIES), "rate": RATE, "size": SIZE},
    "CUNE-BPR": {"penalty": ParameterRange(0.03, PENALTIES), "rate": RATE, "size": SIZE},
    "SAMN": {"penalty": ParameterRange(0.03, PENALTIES), "rate": RATE, "size": SIZE},
}
POPULARITY, SERVED = "popularity", "served"
KITHREC_MODELS = ("paper", "default", SERVED)
MODELS = (POPULARITY, *SEARCH_SPACES, *KITHREC_MODELS)
NO_TRUST = "no trust"

# The paper preset's overridable parameters, mapped to fields of `Hyperparameters`.
PAPER_SETTINGS = {
    "K": ["neighbours", "raters"],
    "gamma": ["social_weight"],
    "tau": ["item_margin"],
    "epochs": ["epochs"],
}
SWEEPS: Mapping[str, Sequence[float]] = {
    "K": (5, 10, 20, 30, 50, 100),
    "gamma": (0.0, 0.1, 0.2, 0.5, 1.0),
    "tau": (0.1, 0.25, 0.5, 1.0, 2.0),
}


@dataclass(frozen=True)
class Entry:
    """One row of the report. `section` is "models", the name of an ablated model, or the name of a sweep."""

    section: str
    name: str
    model: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class StudyConfig:
    models: Sequence[str] = MODELS
    seeds: int = 1
    trials: int = 0  # of tuning, for each baseline
    ablated: Sequence[str] = ()
    sweeps: Sequence[str] = ()
    paper: Mapping[str, float] = field(default_factory=dict)  # by the names in PAPER_SETTINGS

    def list_entries(self, tuned: Mapping[str, Mapping[str, float]]) -> Iterator[Entry]:
        for model in MODELS:
            if model in self.models:
                yield Entry("models", model, model, tuned.get(model) or self._get_settings(model))
        for model in self.ablated:
            # The served ranking uses the production training code, so only its input data can be ablated.
            variants = {NO_TRUST: ABLATIONS[NO_TRUST]} if model == SERVED else ABLATIONS
            for name, overrides in {model: {}, **variants}.items():
                yield Entry(model, name, model, {**self._get_settings(model), **overrides})
        for sweep in self.sweeps:
            for value in SWEEPS[sweep]:
                yield Entry(
                    sweep, f"{value:g}", "paper", self._get_settings("paper") | _expand_paper_settings({sweep: value})
                )

    def _get_settings(self, model: str) -> dict[str, Any]:
        if model in SEARCH_SPACES:
            return get_default_settings(model)
        if model == "paper":
            return asdict(PRESETS[model]) | _expand_paper_settings(self.paper)
        return {} if model == POPULARITY else asdict(PRESETS["default"])


def get_default_settings(baseline: str) -> dict[str, float]:
    return {name: parameter_range.default for name, parameter_range in SEARCH_SPACES[baseline].items()}


def _expand_paper_settings(values: Mapping[str, float]) -> dict[str, float]:
    return {setting: value for name, value in values.items() for setting in PAPER_SETTINGS[name]}

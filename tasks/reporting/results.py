"""The inputs of the figures and the report: the pipeline's runs and the study's arms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.paths import ALL_METRICS, SRCG_SECTIONS, get_model_directory, list_runs
from srcg.tasks.training.model_directory import read_description

REPORT, FIGURES, TABLES = Path("reports/index.html"), Path("reports/figures"), Path("reports/tables")
SOURCES = FIGURES / "sources.json"  # by figure, the runs and data that it shows
ArmSummary = Mapping[str, Any]  # one entry of `arms` in a sweep's summary.json
ArmSummaries = Mapping[str, ArmSummary]
MODEL_LABELS = {
    "frozen": "frozen graph",
    "permuted": "permuted graph",
    "shuffled": "shuffled signals",
    "none": "no graph",
    "complete": "complete graph",
    "true": "true graph",
    "mlp": "MLP",
    "trees": "boosted trees",
    "linear": "linear",
    "linear_probe": "linear probe",
    "tfidf_logistic": "TF-IDF logistic",
    "step_number": "step number",
    "count_or_last": "counts or last value",
    "constant": "constant",
}
ARM_SCORES = {
    "validation_loss": "Validation loss",
    "test/r2": "Test R²",
    "test/accuracy": "Test accuracy",
    "wiring/recall": "Recall",
    "test/action_macro_f1": "Action macro-F1",
    "test/quality_auc": "Quality AUC",
    "test/valence_mae": "Valence MAE",
}


@dataclass(frozen=True)
class Run:
    section: str
    name: str
    description: dict[str, Any]
    metrics: dict[str, Any]  # its entry in reports/metrics.json

    @property
    def label(self) -> str:
        return f"{self.section}-{self.name}"

    @property
    def directory(self) -> Path:
        return get_model_directory(self.section, self.name)

    @property
    def is_srcg(self) -> bool:
        return self.section in SRCG_SECTIONS

    @property
    def source(self) -> str:
        return format_run_source(self.label, self.description)


class ControlledTask(NamedTuple):
    arm: str
    label: str
    prefix: str  # of this task's keys in `scores`
    scores: dict[str, Any]  # by model label


def read_all_metrics() -> dict[str, Any]:
    return read_json(ALL_METRICS) if ALL_METRICS.exists() else {}


def read_study_summary() -> dict[str, Any]:
    """Return {} in a project without a study, which then does not import the sweep code."""
    if not Path("study").exists():
        return {}
    from srcg.tasks.sweeps.study import read_summary

    return read_summary() or {}


def read_runs() -> list[Run]:
    """Read the runs that params.yaml names."""
    all_metrics, runs = read_all_metrics(), []
    for section, name in list_runs():
        description = read_description(get_model_directory(section, name))
        metrics = all_metrics.get(section, {}).get(name, {})
        if metrics.get("key") != description["key"]:
            raise UserError(f"{ALL_METRICS}: {section}.{name}: missing, or about another model; run `srcg run`")
        runs.append(Run(section, name, description, metrics))
    return runs


def format_run_source(label: str, description: Mapping[str, Any]) -> str:
    return f"{label}: run {description['key']}; data {description['data_hash']}"


def format_arm_source(name: str, arm: ArmSummary) -> str:
    return f"{name}: runs {' '.join(arm['runs'])}; data {' '.join(dict.fromkeys(arm['data_hashes']))}"


def compute_constant_reward(rmse: float, settings: Mapping[str, Any], reward_scale: float = 1) -> float:
    """Return the reward of a constant predictor with this `rmse`. It has no graph, so it pays no penalty."""
    error = rmse**2 / reward_scale
    return 1 - (min(error, 1) if settings["success"] == "clipped" else error)


def compute_constant_rewards(arm: ArmSummary, prefix: str) -> list[float]:
    """Return one value for each seed."""
    errors = arm["controls"]["constant"][f"{prefix}rmse"]["values"]
    return [compute_constant_reward(rmse, arm["settings"]) for rmse in errors]


def get_score_prefixes(arm: ArmSummary) -> dict[str, str]:
    """Return the label and key prefix of each level or phase, or of the single test set."""
    unit = "level" if arm["settings"].get("progressive") else "phase"
    return {f"{unit} {n}": f"levels/{n}/" for n in range(1, 5) if f"levels/{n}/skill" in arm["scores"]} or {"": "test/"}


def list_controlled_tasks(arms: ArmSummaries) -> Iterator[ControlledTask]:
    """Yield each level of each arm that has a control other than the constant predictor."""
    for name, arm in arms.items():
        controls = {label: arm["controls"][key] for key, label in MODEL_LABELS.items() if key in arm["controls"]}
        for level, prefix in (
            get_score_prefixes(arm).items() if len(controls) > 1 and "test/skill" in arm["scores"] else ()
        ):
            yield ControlledTask(
                name, f"{name}, {level}" if level else name, prefix, {"SRCG": arm["scores"], **controls}
            )

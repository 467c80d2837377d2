"""Registering the current result, and deciding from it and the current champion which one holds the alias."""

import math

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from srcg.core.files import hash_value
from srcg.tasks.tracking import registry
from srcg.tasks.tracking.comparison import Challenger, IncomparableError, compare_losses, log_training_rows
from srcg.tasks.tracking.origin import is_dvc_experiment
from srcg.tasks.tracking.pyfunc import log_model
from srcg.tasks.tracking.registry import CHAMPION
from srcg.tasks.tracking.store import get_lock
from srcg.tasks.training.model_directory import WEIGHTS, read_description

# Tags of a version. A result is identified by its content, because its run can be deleted.
RESULT_TAG, DECISION_TAG = "srcg.result", "promotion"
# Tags of a registered model. MLflow hides deleted versions, so the first is the only evidence of a deletion.
REGISTERED_TAG, JUDGED_TAG = "srcg.registered_results", "srcg.judged_version"
MAX_REGISTERED_RESULTS = 290  # the most hashes that fit in a tag of 5,000 characters


def register_model(client: MlflowClient, name: str, challenger: Challenger) -> str | None:
    """Give the current result a version and judge it. Return a message, or None if it already is the champion."""
    with get_lock("register", name):
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        if (version := _get_or_create_version(client, name, challenger)) is None:
            return (
                f"the current result's version was deleted, so it is not registered again. Train a new result, "
                f"set {CHAMPION} by hand, or delete the registered model to rebuild it"
            )
        number = str(version.version)
        champion = registry.find_aliased_version(client, name, CHAMPION)
        if champion and not registry.has_artifacts(client, champion):
            champion = None
        is_champion = champion is not None and str(champion.version) == number
        if is_dvc_experiment():
            return None if is_champion else f"version {number} not judged: `dvc exp run` never moves {CHAMPION}"
        message = None
        if champion and not is_champion and client.get_registered_model(name).tags.get(JUDGED_TAG) == number:
            # The same result either lost to this champion, or the user has moved the alias since.
            message = f"{CHAMPION} stays at version {champion.version}; the current result is version {number}"
        elif not is_champion:
            is_promoted, reason = _judge_challenger(client, challenger, champion)
            if is_promoted:
                client.set_registered_model_alias(name, CHAMPION, number)
            decision = f"{'promoted' if is_promoted else 'not promoted'}: {reason}"
            client.set_model_version_tag(name, number, DECISION_TAG, decision)
            message = f"version {number} {decision}"
        client.set_registered_model_tag(name, JUDGED_TAG, number)
        return message


def _get_or_create_version(client: MlflowClient, name: str, challenger: Challenger) -> ModelVersion | None:
    """Return None if the user deleted this result's version. A version that lost its files is replaced."""
    description = read_description(challenger.directory)
    result = hash_value([description["key"], description["files"][WEIGHTS]])
    versions = [version for version in registry.list_versions(client, name) if version.tags.get(RESULT_TAG) == result]
    if versions and registry.has_artifacts(client, versions[0]):
        return versions[0]
    registered = client.get_registered_model(name).tags.get(REGISTERED_TAG, "").split()
    if result in registered and not versions:
        return None
    model_id = log_model(client, challenger.run_id, challenger.directory)
    log_training_rows(client, challenger)
    # MLflow would resolve `models:/ID` in the working directory's database, not in the client's.
    source = client.get_logged_model(model_id).artifact_location
    version = client.create_model_version(name, source, challenger.run_id, {RESULT_TAG: result}, model_id=model_id)
    client.set_registered_model_tag(name, REGISTERED_TAG, " ".join([*registered, result][-MAX_REGISTERED_RESULTS:]))
    return version


def _judge_challenger(client: MlflowClient, challenger: Challenger, champion: ModelVersion | None) -> tuple[bool, str]:
    """Return whether `challenger` takes the alias, and the reason."""
    if champion is None:
        return True, "there was no champion"
    try:
        new_loss, old_loss = compare_losses(client, challenger, champion)
    except IncomparableError as error:  # the name now stands for a task or an input that the champion does not serve
        return True, f"version {champion.version} cannot be compared on the current data ({error})"
    reason = f"validation loss {new_loss:.4g}, against {old_loss:.4g} for version {champion.version}"
    return new_loss <= old_loss or math.isnan(old_loss), reason

"""The saved view "Scores" of MLflow's run list, whose default view shows no metric."""

import json
from urllib.parse import quote, urlencode

VIEW_KEY = "scores"
SCORES = "validation_loss", "test/r2", "test/accuracy", "test/action_macro_f1", "test/quality_auc"

_STATE = {"selectedColumns": [*(f"metrics.`{name}`" for name in SCORES), "tags.`verdict.it_learned`"]}
EXPERIMENT_TAGS = {
    "mlflow.experimentKind": "custom_model_development",
    f"mlflow.sharedViewState.{VIEW_KEY}": json.dumps({"name": "Scores", "createdAt": 0, "state": json.dumps(_STATE)}),
}


def get_run_list_route(experiment_id: str, search_filter: str = "") -> str:
    """Return the UI's URL fragment for an experiment's runs: those matching `search_filter`, or the saved view."""
    query = {"searchFilter": search_filter} if search_filter else {"viewStateShareKey": VIEW_KEY}
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&{urlencode(query, quote_via=quote)}"

"""Write the fingerprint of each stage module. In dvc.yaml, a stage depends on that file instead of on source files."""

import pkgutil

from srcg.core.files import write_json
from srcg.core.paths import FINGERPRINTS
from srcg.tasks import stages
from srcg.tasks.stages.environment import ENCODER_DISTRIBUTIONS
from srcg.tasks.training.fingerprint import get_library_versions, get_version, hash_source


def run() -> None:
    for module in pkgutil.iter_modules(stages.__path__):
        module_name = f"{stages.__name__}.{module.name}"
        versions = get_library_versions(module_name)
        if module.name == "embed":  # These are optional: installing them must not make any other stage stale.
            versions |= {name: get_version(name) for name in ENCODER_DISTRIBUTIONS}
        write_json(FINGERPRINTS / module.name, {"source": hash_source(module_name), **versions})

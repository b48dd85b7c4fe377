"""The brands that one server process serves, with their tokens and write keys."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from idr_platform.core.file_versions import get_file_version
from idr_platform.errors import IdrError
from idr_platform.settings import Project, load_projects
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import has_journal, open_journal
from idr_platform.store.journal.received import CollectorRepository
from idr_platform.web.errors import logger
from idr_platform.web.tokens import TokenStore, compute_digest

WRITE_KEY_VARIABLE = "IDR_WRITE_KEY"
STORE_DELETED_MESSAGE = (
    "The journal in {directory} was deleted or replaced while the server was running. Run "
    "`idr restore FILE --force` with the latest backup, or restart the server to begin with an empty store."
)


class Site:
    """The served brands of one environment. Their settings are reloaded when `idr.yaml` changes."""

    def __init__(self, projects: Sequence[Project]) -> None:
        """Load the brands in `projects`. Raise IdrError if a write key is shared or equals a token."""
        self._initial_project = projects[0]
        self._served_brands = [project.brand for project in projects]
        self.tokens = TokenStore(self._initial_project)
        self._collector_brands: set[str] = set()
        self._webhook_brands: set[str] = set()
        self._config_version = get_file_version(self._initial_project.config)
        self._load_settings()

    @property
    def projects(self) -> dict[str, Project]:
        """The served projects by brand. While `idr.yaml` is invalid, its last valid version applies."""
        config_version = get_file_version(self._initial_project.config)
        if config_version != self._config_version:
            self._config_version = config_version
            try:
                self._load_settings()
            except IdrError as error:
                logger.error("The previous settings remain in effect. %s", error)
        return self._projects

    def find_project_by_write_key(self, write_key: str) -> Project | None:
        projects = self.projects  # read first, because a reload also replaces the write keys
        return projects.get(self._brands_by_key_digest.get(compute_digest(write_key), ""))

    def has_write_key(self, brand: str) -> bool:
        return brand in self._brands_by_key_digest.values()

    def require_journal(self, project: Project) -> None:
        """Raise DamagedStoreError if `project` receives payloads and its store has been deleted.

        Opening the journal would create an empty store, and later payloads would be acknowledged into it.
        """
        receives_payloads = project.brand in self._collector_brands | self._webhook_brands
        if receives_payloads and not has_journal(project.directory):
            raise DamagedStoreError(STORE_DELETED_MESSAGE.format(directory=project.directory))

    def _load_settings(self) -> None:
        all_projects = self._load_all_projects()
        variables = {
            brand: get_write_key_variable(project, len(all_projects))
            for brand, project in all_projects.items()
        }
        brands_by_key_digest = {
            digest: brand
            for digest, brand in self._read_write_keys(variables).items()
            if brand in self._served_brands
        }
        for brand in all_projects.keys() & self._served_brands:
            self._prepare_journal(all_projects[brand], has_write_key=brand in brands_by_key_digest.values())
        # Enabling the collector adds a source to the settings, so they are loaded again.
        self._projects = {
            brand: project
            for brand, project in self._load_all_projects().items()
            if brand in self._served_brands
        }
        self._brands_by_key_digest = brands_by_key_digest
        self.write_key_variables = {brand: variables[brand] for brand in self._projects}

    def _prepare_journal(self, project: Project, *, has_write_key: bool) -> None:
        """Create the journal of a brand that receives payloads, once: a reload must not re-create it."""
        if has_write_key:
            _validate_collector_source(project)
        if has_write_key and project.brand not in self._collector_brands:
            _enable_collector(project)
            self._collector_brands.add(project.brand)
        if project.settings.server.webhooks and project.brand not in self._webhook_brands:
            with open_journal(project.directory):
                self._webhook_brands.add(project.brand)

    def _read_write_keys(self, variables: dict[str, str]) -> dict[str, str]:
        """Return the brand of each write key digest. `variables` maps brands to environment variables."""
        brands_by_key_digest: dict[str, str] = {}
        for brand, variable in variables.items():
            for write_key in os.environ.get(variable, "").split():
                first_brand = brands_by_key_digest.setdefault(compute_digest(write_key), brand)
                if first_brand != brand:
                    raise IdrError(f"The brands {first_brand} and {brand} have the same write key.")
                if self.tokens.find_caller(write_key):
                    raise IdrError(f"{variable} contains a token. Write keys are public: use another value.")
        return brands_by_key_digest

    def _load_all_projects(self) -> dict[str, Project]:
        project = self._initial_project
        return load_projects(project.config, environment=project.environment, overrides=project.overrides)


def get_write_key_variable(project: Project, brand_count: int) -> str:
    """Return the name of the environment variable that holds the write keys of `project`."""
    suffix = "" if brand_count == 1 else "_" + re.sub(r"\W", "_", project.brand).upper()
    return project.settings.server.write_key_env or WRITE_KEY_VARIABLE + suffix


def _validate_collector_source(project: Project) -> None:
    sources = project.settings.sources
    if COLLECTOR_SOURCE in sources and sources[COLLECTOR_SOURCE].format != "segment":
        raise IdrError(
            f"The source name `{COLLECTOR_SOURCE}` is reserved for tracking events. Rename your source."
        )


def _enable_collector(project: Project) -> None:
    """Register the collector source in the journal, with the most common region of the other sources."""
    region_counts = Counter(source.region for source in project.settings.sources.values())
    region = max(sorted(region_counts), key=region_counts.__getitem__, default="US")
    with CollectorRepository.open(project.directory) as collector:
        collector.enable_collector(region)

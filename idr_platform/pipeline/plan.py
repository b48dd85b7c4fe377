"""Determines what a run has to do. Imports nothing heavy, so that a run with no work ends quickly."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from idr_platform.errors import IdrError
from idr_platform.pipeline.attributes import build_attributes
from idr_platform.settings import Project, Settings
from idr_platform.settings.section import Section
from idr_platform.sources.file_stability import is_input_stable
from idr_platform.sources.input_names import build_load_key
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.source_inputs import SourceInput, list_source_inputs
from idr_platform.store.active_decisions import ActiveDecisions, load_active_decisions
from idr_platform.store.attributes import Attributes
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.state import EMPTY_STATE, Load, SnapshotState

# Increment with any change that can give different tables for the same input. It forces a full run.
RULES_VERSION = 3
# A matching model that was stored under an older rules version than this is retrained.
MIN_MODEL_RULES_VERSION = 3
RULES_SECTION = "rules"  # the key of RULES_VERSION among the settings fingerprints
RESOLUTION_SECTIONS = ("sources", "identifiers", "guards", "matching", "golden")
MODEL_SECTIONS = ("sources", "matching")  # a change to one of these retrains the matching model


@dataclass(frozen=True)
class Plan:
    """The inputs of one run. It is picklable, for the tasks of a partitioned run."""

    project: Project
    base: Snapshot | None  # the snapshot that the run builds on
    snapshot_number: int  # of the snapshot that the run creates
    started_at: datetime
    source_inputs: list[SourceInput]  # new or changed since `base`
    decisions: ActiveDecisions
    changed_decisions: ActiveDecisions  # made or undone since `base`
    last_decision: int
    full_run_reason: str | None  # None if the run may be incremental
    retrain: bool
    changed_sections: list[str] = field(default_factory=list)
    unstable_inputs: list[SourceInput] = field(default_factory=list)  # still being written, so not read
    held: Snapshot | None = None  # the held snapshot, which this run replaces
    served_number: int | None = None

    @property
    def settings(self) -> Settings:
        return self.project.settings

    @property
    def state(self) -> SnapshotState:
        """The state of `base`, or the empty state before the first run."""
        return self.base.state if self.base else EMPTY_STATE

    @property
    def has_new_decisions(self) -> bool:
        return self.last_decision != self.state.last_decision

    @cached_property
    def attributes_fingerprint(self) -> str:
        """A digest of the settings that properties and traits depend on, or "" if there are none."""
        settings = self.settings
        if not settings.has_attributes:
            return ""
        sections: list[Section | Mapping[str, Section]] = [settings.sources, settings.golden, settings.traits]
        return _compute_digest(json.dumps([*map(compute_fingerprint, sections), list(settings.traits)]))

    @property
    def has_new_attributes(self) -> bool:
        return self.attributes_fingerprint != self.state.attributes.fingerprint

    @cached_property
    def attributes(self) -> Attributes:
        """The definitions of the new snapshot. Raises IdrError if a trait is invalid."""
        if not self.has_new_attributes:
            return self.state.attributes
        return build_attributes(self.settings, self.attributes_fingerprint)

    @property
    def has_work(self) -> bool:
        """Whether a run is needed. A held snapshot counts: a run discards it once its cause is gone."""
        has_changes = self.source_inputs or self.has_new_decisions or self.has_new_attributes
        return bool(self.full_run_reason or has_changes or self.held)

    @property
    def input_digest(self) -> str:
        """A digest of everything that determines the outcome of the run."""
        versions = sorted((each.source, each.name, each.version_token) for each in self.source_inputs)
        fingerprints = [compute_settings_fingerprints(self.project), compute_fingerprint(self.settings.gate)]
        fingerprints += filter(None, [self.attributes_fingerprint])
        base_number = self.base and self.base.number
        return _compute_digest(
            json.dumps([base_number, self.served_number, self.last_decision, versions, fingerprints])
        )

    @property
    def is_already_held(self) -> bool:
        """Whether the gate has already held a run with the same inputs."""
        return self.held is not None and self.held.state.inputs_digest == self.input_digest

    @property
    def is_waiting_for_files(self) -> bool:
        """Whether the run should be postponed until `unstable_inputs` are completely written."""
        if not self.unstable_inputs:
            return False
        # Without a file that the held run read, this run would pass the gate and the next be held again.
        held_keys = self.held.state.loads.keys() - self.state.loads.keys() if self.held else set()
        if any(get_load_key(each, self.settings) in held_keys for each in self.unstable_inputs):
            return True
        return not (self.has_work if self.base else self.source_inputs)


def plan_run(
    project: Project, *, full: bool = False, retrain: bool = False, stable_only: bool = False
) -> Plan:
    """Compare the sources, decisions and settings with the newest snapshot. Writes nothing.

    `full` and `retrain` force a full run. `stable_only` excludes files that are still being written.
    """
    settings = project.settings
    if not settings.sources:
        raise IdrError(f"{project.config.name} has no `sources`. Add some with `idr init --add FILE...`.")
    manifest = read_manifest(project.directory)
    base = manifest.get_snapshot(manifest.newest)
    state = base.state if base else EMPTY_STATE

    changed_inputs = [each for each in list_source_inputs(project) if _has_changed(each, state, settings)]
    unstable_inputs = [each for each in changed_inputs if stable_only and not is_input_stable(each, project)]
    decisions, changed_decisions, last_decision = load_active_decisions(
        project.directory, state.last_decision
    )
    changed_sections = [
        name
        for name, fingerprint in compute_settings_fingerprints(project).items()
        if state.settings_fingerprints.get(name) != fingerprint
    ]
    full_run_conditions = {
        "it is the first run": base is None,
        "it was asked for": full,
        "the model is being retrained": retrain,
        "this version of idr-platform has other rules": RULES_SECTION in changed_sections,
        f"the settings changed ({', '.join(changed_sections)})": bool(changed_sections),
    }
    is_model_outdated = int(state.settings_fingerprints.get(RULES_SECTION, 0)) < MIN_MODEL_RULES_VERSION
    return Plan(
        project=project,
        base=base,
        snapshot_number=max(manifest.snapshots, default=0) + 1,
        started_at=datetime.now(UTC),
        source_inputs=[each for each in changed_inputs if each not in unstable_inputs],
        decisions=decisions,
        changed_decisions=changed_decisions,
        last_decision=last_decision,
        full_run_reason=next((reason for reason, applies in full_run_conditions.items() if applies), None),
        retrain=retrain or is_model_outdated or any(name in changed_sections for name in MODEL_SECTIONS),
        changed_sections=changed_sections,
        unstable_inputs=unstable_inputs,
        held=manifest.get_snapshot(manifest.held),
        served_number=manifest.current,
    )


def get_load_key(source_input: SourceInput, settings: Settings) -> str:
    """Return the key of `source_input` in the state's `loads`. All files of a snapshot source share a key."""
    is_snapshot = settings.sources[source_input.source].snapshot
    return build_load_key(source_input.source, source_input.name, is_snapshot=is_snapshot)


def compute_settings_fingerprints(project: Project) -> dict[str, str]:
    """Return the rules version and the fingerprint of each section that affects the resolved tables.

    That of `matching` includes the content of the file `matching.labels`, so an edit retrains the model.
    """
    fingerprints = {RULES_SECTION: str(RULES_VERSION)} | {
        name: compute_fingerprint(getattr(project.settings, name)) for name in RESOLUTION_SECTIONS
    }
    if path := project.labels_path:
        if not path.is_file():
            raise IdrError(f"matching.labels: {path} is not a file.")
        fingerprints["matching"] += hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return fingerprints


def compute_fingerprint(section: Section | Mapping[str, Section]) -> str:
    """Return a digest of the settings in `section` that differ from their defaults.

    Defaults are excluded so that a release which adds a setting does not make every store reread its files.
    """
    text = json.dumps(
        section, default=lambda model: model.model_dump(mode="json", exclude_defaults=True), sort_keys=True
    )
    return _compute_digest(text)


def needs_review(source_input: SourceInput, load: Load, settings: Settings) -> bool:
    """Return whether `source_input` is a file or table that `load` read without reviewing its columns."""
    is_reviewable = (
        isinstance(source_input.origin, SourceFile) or settings.sources[source_input.source].database
    )
    return load.findings is None and bool(is_reviewable)


def _has_changed(source_input: SourceInput, state: SnapshotState, settings: Settings) -> bool:
    """Return whether `source_input` is new, or its content or mapping changed since it was last read."""
    load = state.loads.get(get_load_key(source_input, settings))
    return (
        load is None
        or load.version_token != source_input.version_token
        or needs_review(source_input, load, settings)
        or load.mapping_fingerprint != compute_fingerprint(settings.sources[source_input.source])
    )


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

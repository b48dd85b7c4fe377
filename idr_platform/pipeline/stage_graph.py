"""The data flow from a scope to its table rows. Runs, partitions and dry runs all use these functions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import Stage
from idr_platform.pipeline.stage_runner import StageRunner
from idr_platform.pipeline.stages.deterministic import (
    GuardResult,
    LinkResult,
    NormaliseResult,
    connect_signatures,
    guard_components,
    link_signatures,
    normalise_scope,
)
from idr_platform.pipeline.stages.matching import MatchResult, merge_matches, score_candidate_pairs
from idr_platform.pipeline.stages.profiles import KeyringResult, build_golden_tables, build_keyring
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.pipeline.stages.tables import TableRows, build_table_rows


@dataclass(frozen=True)
class ScopeResolution:
    """A scope and the stage results up to its keyring."""

    scope: Scope
    normalised: NormaliseResult
    links: LinkResult
    guarded: GuardResult
    matched: MatchResult
    keyring: KeyringResult


def resolve_scope(runner: StageRunner, plan: Plan, scope: Scope) -> ScopeResolution:
    """Run the stages that assign each record of `scope` to a profile. They write nothing."""
    normalised = runner.run_stage(Stage.NORMALISE, normalise_scope, plan, scope)
    links = runner.run_stage(Stage.LINK, link_signatures, plan, scope, normalised)
    guarded, matched = _cluster_signatures(runner, plan, scope, normalised, links)
    keyring = runner.run_stage(Stage.ASSIGN_IDS, build_keyring, plan, scope, normalised, guarded, matched)
    return ScopeResolution(scope, normalised, links, guarded, matched, keyring)


def build_scope_tables(runner: StageRunner, plan: Plan, scope: Scope) -> TableRows:
    """Resolve `scope`, and return its rows for every stored table. Writes nothing."""
    resolved = resolve_scope(runner, plan, scope)
    normalised, guarded, keyring = resolved.normalised, resolved.guarded, resolved.keyring
    golden = runner.run_stage(
        Stage.BUILD_GOLDEN_RECORDS, build_golden_tables, plan, normalised, guarded, keyring
    )
    return runner.run_stage(
        Stage.BUILD_TABLES,
        build_table_rows,
        plan,
        scope,
        normalised=normalised,
        links=resolved.links,
        guarded=guarded,
        matched=resolved.matched,
        keyring=keyring,
        golden=golden,
    )


def _cluster_signatures(
    runner: StageRunner, plan: Plan, scope: Scope, normalised: NormaliseResult, links: LinkResult
) -> tuple[GuardResult, MatchResult]:
    """Run the deterministic and probabilistic stages. Their large intermediate results end with this call."""
    components = runner.run_stage(Stage.CONNECT, connect_signatures, plan, normalised, links)
    # Scoring does not depend on the guards, so the two run concurrently.
    with ThreadPoolExecutor(1) as pool:
        scoring = pool.submit(
            lambda: runner.run_stage(Stage.SCORE_PAIRS, score_candidate_pairs, plan, scope, normalised, links)
        )
        guarded = runner.run_stage(Stage.GUARD, guard_components, plan, normalised, links, components)
    del components
    matched = runner.run_stage(Stage.MATCH, merge_matches, plan, normalised, links, guarded, scoring.result())
    return guarded, matched

"""Finds one data subject in several brands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from idr_platform.errors import IdrError
from idr_platform.privacy.data_subject import DataSubject, SubjectRequest
from idr_platform.privacy.suppression_hashes import normalise_identifier_ref
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_manifest


def find_in_brands(
    projects: Sequence[Project],
    request: SubjectRequest,
    find_subject: Callable[[Project, SubjectRequest], DataSubject],
) -> list[DataSubject]:
    """Call `find_subject` for each published brand that knows the type of one of the REFs.

    Raises IdrError, and returns nothing, if the request is ambiguous in any brand.
    """
    if len(projects) == 1:
        return [find_subject(projects[0], request)]
    refs_by_brand = {
        project.brand: [ref for ref in request.refs if normalise_identifier_ref(ref, project.settings).height]
        for project in projects
    }
    if request.included_ids or set(request.refs).difference(*refs_by_brand.values()):
        raise IdrError(
            "A record, a profile id or a candidate belongs to one brand. "
            "Use --brand, or name only identifiers, as type:value."
        )
    subjects = []
    for project in projects:
        try:
            if (refs := refs_by_brand[project.brand]) and read_manifest(
                project.directory
            ).current is not None:
                subjects.append(find_subject(project, replace(request, refs=refs)))
        except IdrError as error:
            raise IdrError(f"Brand {project.brand}: {error}") from None
    return subjects

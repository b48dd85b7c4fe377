"""Format the report that `idr init` prints for a source. It contains column names, never values."""

import textwrap

from idr_platform.core.formatting import format_count
from idr_platform.settings.sources import FILE_NAME
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.review import list_unresolved_problems

WIDTH = 100
MAX_LISTED = 30


def format_report(inferred: InferredSource) -> str:
    sample, source = inferred.sample, inferred.source
    frame = inferred.get_sample_columns()
    roles_by_column: dict[str, list[str]] = {
        name: [setting.removeprefix("columns.")]
        for name, setting in source.mapped_columns.items()
        if name != FILE_NAME
    }
    for role, names in source.roles.items():
        for name in names:
            roles_by_column[name] = list(dict.fromkeys([*roles_by_column.get(name, []), role]))
    listed_columns = [name for name in roles_by_column if source.format != "segment" or frame[name].count()]
    width = max(map(len, listed_columns), default=0)
    lines = [f"{inferred.name}: {_format_summary(inferred)}"]
    for name in listed_columns:
        fill_rate = frame[name].count() / max(frame.height, 1)
        lines.append(f"  {name:<{width}}  {fill_rate:>4.0%}  {', '.join(roles_by_column[name])}")
    paragraphs = [f"Note: {note}" for note in (*inferred.notes, *inferred.date_notes.values())]
    unused = [name for name in frame.columns if name not in (*roles_by_column, FILE_NAME, *source.derived)]
    if unused:
        more = f" and {len(unused) - MAX_LISTED} more" if len(unused) > MAX_LISTED else ""
        paragraphs.insert(0, f"Not read: {', '.join(unused[:MAX_LISTED])}{more}")
    paragraphs += [f"Unresolved: {problem}." for problem in list_unresolved_problems(source).values()]
    if list_unresolved_problems(source):
        paragraphs.append("Until then, `idr sync` sends only removals.")
    if sample.quarantine_reasons:
        count, reasons = (
            format_count(len(sample.quarantine_reasons), "line"),
            ", ".join(sorted(set(sample.quarantine_reasons))),
        )
        paragraphs.append(f"Note: {count} will go to quarantine ({reasons}).")
    lines += [
        textwrap.fill(text, WIDTH, initial_indent="  ", subsequent_indent="    ") for text in paragraphs
    ]
    return "\n".join(lines)


def _format_summary(inferred: InferredSource) -> str:
    sample, source = inferred.sample, inferred.source
    size = format_count(sample.row_count, "row") if sample.is_complete else f"about {sample.row_count:,} rows"
    parts = [
        size + (f" in {len(sample.files):,} files" if len(sample.files) > 1 else ""),
        *([f"preset {inferred.preset_title}"] if inferred.preset_title else []),
        f"kind {source.kind}",
        f"region {source.region}",
    ]
    rows = inferred.map_sample_rows()
    times = next((rows[name] for name in ("time", "created") if name in rows and rows[name].count()), None)
    if times is not None:
        parts.append(f"{times.dt.date().min()!s} to {times.dt.date().max()!s}")
    return ", ".join(parts) + ("" if sample.is_complete else f" (from a sample of {sample.frame.height:,})")

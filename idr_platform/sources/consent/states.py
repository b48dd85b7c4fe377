"""Compute each row's consent state, and its time, from a source's consent settings."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from idr_platform.core.columns import CONSENT_PREFIX, CONSENT_TIME_PREFIX, UTC_DATETIME
from idr_platform.core.consent import ConsentState
from idr_platform.settings.sources import FILE_NAME, ConsentValue, Source, to_column_list
from idr_platform.sources.cell_patterns import classify_cells
from idr_platform.sources.consent.names import is_grant_time_name, is_withdrawal_time_name
from idr_platform.sources.consent.values import DATE, classify_consent, classify_opt_out
from idr_platform.sources.readers.values import trim_text

_NO_TIME = pl.lit(None, UTC_DATETIME)


def compute_consent_columns(
    source: Source, purpose: str, columns: Mapping[str, pl.Series], parse_time: Callable[[str], pl.Series]
) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """Return the signature columns of `purpose`, and a mask of the unresolved cells of each input column.

    The signature columns are the state and, if any row has one, its time in microseconds, as text.
    `parse_time` takes a column name. A withdrawal overrides a grant in the same row, unless it is only a
    date in an `opt_outs` column and the grant is dated later.
    """
    grants: list[tuple[pl.Expr, pl.Expr]] = []  # a mask and a time for each column
    withdrawals: list[tuple[pl.Expr, pl.Expr]] = []
    dated_opt_outs: list[tuple[pl.Expr, pl.Expr]] = []
    unresolved = {}

    def get_time(name: str, is_excluded: Callable[[str], bool]) -> pl.Expr:
        time_columns = to_column_list(source.consent_times.get(name))
        return pl.max_horizontal(
            _NO_TIME,
            *(pl.lit(parse_time(each)).alias(each) for each in time_columns if not is_excluded(each)),
        )

    for classify, names in ((classify_consent, source.consent), (classify_opt_out, source.opt_outs)):
        for name in to_column_list(names.get(purpose)):
            meanings = source.consent_values.get(name, {})
            values = classify_cells(columns[name], partial(classify, column=name, meanings=meanings))
            unresolved[name] = values == ConsentValue.UNRESOLVED.value
            is_withdrawal = values == ConsentValue.WITHDRAWN.value
            if classify is classify_consent:
                is_grant = pl.lit(values == ConsentValue.GRANTED.value)
                grants.append((is_grant, get_time(name, is_withdrawal_time_name)))
            elif not meanings and name != FILE_NAME:
                # Unknown text in a checkbox column is more likely a reason than a denial.
                is_withdrawal |= unresolved[name]
                is_date = trim_text(columns[name]).str.contains(f"^(?:{DATE.pattern})").fill_null(False)
                if is_date.any():
                    dated_opt_outs.append((pl.lit(is_withdrawal & is_date), pl.lit(parse_time(name))))
                    is_withdrawal &= ~is_date
            withdrawals.append((pl.lit(is_withdrawal), get_time(name, is_grant_time_name)))

    granted_at = pl.max_horizontal(_NO_TIME, *(pl.when(mask).then(time) for mask, time in grants))
    withdrawals += [(mask & ~(granted_at > time).fill_null(False), time) for mask, time in dated_opt_outs]
    is_withdrawn = pl.any_horizontal(mask for mask, _ in withdrawals)
    is_undated = pl.any_horizontal(mask & time.is_null() for mask, time in withdrawals)
    withdrawn_at = pl.max_horizontal(pl.when(mask & ~is_undated).then(time) for mask, time in withdrawals)
    result = pl.select(
        state=pl.when(is_withdrawn)
        .then(pl.lit(ConsentState.WITHDRAWN.value))
        .when(pl.any_horizontal(False, *(mask for mask, _ in grants)))
        .then(pl.lit(ConsentState.GRANTED.value)),
        time=pl.when(is_withdrawn).then(withdrawn_at).otherwise(granted_at).dt.epoch("us").cast(pl.String),
    )
    has_times = source.consent_times or dated_opt_outs
    times = {CONSENT_TIME_PREFIX + purpose: result["time"]} if has_times else {}
    return {CONSENT_PREFIX + purpose: result["state"]} | times, unresolved

from idr_platform.sources.database.change_detection import SourceVersion


def test_source_version_round_trips_format_1_token():
    token = '{"rows": 3, "digest": "17", "floor": "40", "below": 2, "horizon": 900, "tables": [16384]}'

    version = SourceVersion.parse(token)

    assert (version.total_row_count, version.min_watermark, version.xmin_horizon) == (5, "40", 900)
    assert version.to_token() == token

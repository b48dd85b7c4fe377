import numpy as np
import polars as pl

from idr_platform.resolution.golden.origins import pack_origins, unpack_origins


def test_pack_origins_round_trips_any_number_of_fields():
    members = pl.DataFrame({"profile": 0, "profile_id": "p0", "source": "crm", "record_id": list("abcde")})
    rng = np.random.default_rng(3)
    origin_rows = {f"field_{number}": np.flatnonzero(rng.random(5) < 0.4) for number in range(30)}

    packed = pack_origins(members, origin_rows)

    expected = [(field, "abcde"[row]) for field, rows in origin_rows.items() for row in rows]
    assert sorted(unpack_origins(packed.lazy()).select("field", "record_id").collect().rows()) == sorted(
        expected
    )
    assert packed.height <= 15

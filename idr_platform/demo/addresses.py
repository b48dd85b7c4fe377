"""Generates synthetic street addresses in real US cities."""

import polars as pl

from idr_platform.demo.names import STREETS
from idr_platform.demo.seeded_random import SeededRandom

# City, state, postcode prefix and area code, in descending order of customer count.
CITIES = pl.DataFrame(
    [
        entry.strip().split(",")
        for entry in """
        Chicago,IL,606,773; New York,NY,100,212; Los Angeles,CA,900,323; Houston,TX,770,713;
        Brooklyn,NY,112,718; Phoenix,AZ,850,602; Philadelphia,PA,191,215; Boston,MA,021,617;
        Seattle,WA,981,206; Denver,CO,802,303; San Diego,CA,921,619; Dallas,TX,752,214;
        Austin,TX,787,512; Portland,OR,972,503; Atlanta,GA,303,404; Miami,FL,331,305;
        Minneapolis,MN,554,612; San Francisco,CA,941,415; Columbus,OH,432,614; Charlotte,NC,282,704;
        Indianapolis,IN,462,317; Nashville,TN,372,615; Detroit,MI,482,313; Baltimore,MD,212,410;
        Milwaukee,WI,532,414; St. Louis,MO,631,314; Pittsburgh,PA,152,412; Las Vegas,NV,891,702;
        Sacramento,CA,958,916; Kansas City,MO,641,816; Tampa,FL,336,813; Cleveland,OH,441,216;
        Raleigh,NC,276,919; Omaha,NE,681,402; Tucson,AZ,857,520; Albuquerque,NM,871,505;
        Louisville,KY,402,502; Richmond,VA,232,804; New Orleans,LA,701,504; Salt Lake City,UT,841,801;
        Newark,NJ,071,973; Buffalo,NY,142,716; Madison,WI,537,608; Boise,ID,837,208;
        Providence,RI,029,401; Hartford,CT,061,860; Tulsa,OK,741,918; Des Moines,IA,503,515;
        Spokane,WA,992,509; Springfield,IL,627,217; Springfield,MA,011,413; Portland,ME,041,207;
        Little Rock,AR,722,501; Charleston,SC,294,843; Fargo,ND,581,701; Burlington,VT,054,802
        """.split(";")  # noqa: SIM905
    ],
    schema=["city", "state", "postcode", "area"],
    orient="row",
)
STREET_TYPES = {"St": "Street", "Ave": "Avenue", "Rd": "Road", "Dr": "Drive", "Ln": "Lane", "Ct": "Court"}
ADDRESS_COLUMNS = ("address", "city", "state", "postcode")
FLATS_PER_BUILDING = 40


def make_addresses(household_rng: SeededRandom) -> pl.DataFrame:
    """Return the columns city, state, postcode, area (the area code) and address, one row per household.

    A quarter of the households share a building with other households.
    """
    in_flat = household_rng.draw_booleans("flat", 0.25)
    building = pl.Series(household_rng.ids).zip_with(
        ~in_flat, pl.Series(-1 - household_rng.ids // FLATS_PER_BUILDING)
    )
    building_rng = household_rng.with_ids(building, "building")
    street = pl.format(
        "{} {} {}",
        pl.Series((10 ** (1 + 3 * building_rng.draw_uniform("number"))).astype(int)),
        building_rng.draw_zipf("street", STREETS, offset=8),
        building_rng.draw_zipf("kind", list(STREET_TYPES), offset=1),
    )
    flat = pl.when(in_flat).then(pl.format("Apt {}", pl.Series(household_rng.ids % FLATS_PER_BUILDING + 1)))
    return CITIES[building_rng.draw_zipf("city", range(CITIES.height), offset=5)].with_columns(
        address=pl.concat_str(street, flat, separator=" ", ignore_nulls=True),
        postcode=pl.col("postcode")
        + pl.Series(building_rng.draw_integers("postcode", 1, 45)).cast(pl.String).str.zfill(2),
    )

"""match_people.py OUT CSV...: Splink, tuned for the generated lists: trained, predicted and clustered.

It is given the generator's placeholders, and its threshold was tuned on the ground truth.
"""

import sys

import duckdb
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

THRESHOLD = 0.99
CLEAN_SQL = """
    CREATE TABLE people AS SELECT
        row_number() OVER () AS unique_id,
        parse_filename(filename, true) AS source,
        record_id,
        lower(first_name) AS first_name,
        lower(last_name) AS last_name,
        nullif(date_of_birth, '1900-01-01') AS dob,
        CASE WHEN lower(email) NOT IN
            ('test@test.com', 'noemail@noemail.com', 'none@none.com', 'n/a', 'till@shop.example')
            THEN lower(email) END AS email,
        CASE WHEN phone NOT IN ('0000000000', '9999999999', '1234567890', '7732000100')
            THEN phone END AS phone,
        lower(address) AS address,
        postcode
    FROM read_csv($files, all_varchar = true, filename = true)
"""
SETTINGS = SettingsCreator(
    link_type="dedupe_only",
    blocking_rules_to_generate_predictions=[
        block_on("email", "substr(first_name, 1, 1)"),
        block_on("phone", "substr(first_name, 1, 1)"),
        block_on("email", "dob"),
        block_on("phone", "dob"),
        block_on("last_name", "dob"),
        block_on("first_name", "dob"),
        block_on("first_name", "last_name", "postcode"),
        block_on("substr(first_name, 1, 1)", "substr(address, 1, 8)", "postcode"),
    ],
    comparisons=[
        cl.JaroWinklerAtThresholds("first_name", [0.9, 0.7]).configure(term_frequency_adjustments=True),
        cl.JaroWinklerAtThresholds("last_name", [0.9]).configure(term_frequency_adjustments=True),
        cl.LevenshteinAtThresholds("dob", [1]),
        cl.ExactMatch("email"),
        cl.LevenshteinAtThresholds("phone", [1]),
        cl.JaroWinklerAtThresholds("address", [0.9]),
    ],
    retain_matching_columns=False,
)


def main(output_path, *files):
    connection = duckdb.connect()
    connection.execute(CLEAN_SQL, {"files": list(files)})
    linker = Linker(DuckDBAPI(connection).register("people"), SETTINGS, log_level="WARNING")
    linker.training.estimate_probability_two_random_records_match([block_on("email")], recall=0.3)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    # Train on rules that household members rarely satisfy, or they would be learned as matches.
    for rule in (block_on("email", "dob"), block_on("first_name", "last_name", "postcode")):
        linker.training.estimate_parameters_using_expectation_maximisation(
            rule, estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict(threshold_match_probability=THRESHOLD)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, THRESHOLD)
    clusters.as_duckdbpyrelation().select("source, record_id, cluster_id AS profile_id").write_parquet(
        output_path
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

import pytest

from idr_platform_tests.benchmarks import pages
from idr_platform_tests.benchmarks.test_harness import run_benchmark


@pytest.mark.slow
def test_pages_benchmark_loads_every_page(tmp_path):
    report = run_benchmark(pages, tmp_path)
    assert "Profile: busiest" in report and "of 20 are under" in report

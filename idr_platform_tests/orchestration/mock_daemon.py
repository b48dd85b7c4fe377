"""Evaluates the sensors and executes the jobs of a project in the test's own process."""

import dagster as dg

from idr_platform.orchestration.definitions import build_definitions
from idr_platform.orchestration.job import RESOLVE_JOB
from idr_platform.orchestration.launch import open_instance
from idr_platform.settings import load_project


class MockDaemon:
    def __init__(self, shop, brand=None):
        self.definitions = build_definitions(shop.config)
        self.instance, self.cursor = open_instance(load_project(shop.config, brand=brand)), None

    def evaluate_sensor(self, name="idr_new_data"):
        """Return the run requests or the asset events of one tick, or else its skip message."""
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursor = tick.cursor
        return tick.run_requests or tick.asset_events or tick.skip_message

    def execute_job(self, request=None, names=None, job_name=RESOLVE_JOB):
        """Execute the job for a run `request`, or only for the assets `names`, given without `idr/`."""
        return self.definitions.resolve_job_def(job_name).execute_in_process(
            instance=self.instance,
            partition_key=request and request.partition_key,
            tags=request and request.tags,
            asset_selection=names and [dg.AssetKey(["idr", *name.split("/")]) for name in names],
            raise_on_error=False,
        )

    def read_metadata(self, name):
        """Return the metadata values of the latest materialisation of an asset, or None if it has none."""
        event = self.instance.get_latest_materialization_event(dg.AssetKey(["idr", *name.split("/")]))
        return event and {key: value.value for key, value in event.asset_materialization.metadata.items()}

    def read_check(self, name):
        """Return the latest evaluation of a check of the gate."""
        key = dg.AssetCheckKey(dg.AssetKey(["idr", "gate_verdict"]), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

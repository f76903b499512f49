"""Settings for a worker. dagster-celery finds this module on PYTHONPATH, by its name."""

import os

broker_url = result_backend = os.environ["NAMEFRAME_REDIS"]
# A run uses every core, and a busy worker should leave the next run to an idle one.
worker_concurrency = 1
worker_prefetch_multiplier = 1
task_acks_late = True

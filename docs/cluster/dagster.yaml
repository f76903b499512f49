# Put this in DAGSTER_HOME on every machine.
storage:
  postgres:
    postgres_url: {env: NAMEFRAME_POSTGRES}  # postgresql+psycopg2://user:password@host/nameframe
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: NAMEFRAME_REDIS}  # redis://host:6379/0
    backend: {env: NAMEFRAME_REDIS}
    default_queue: dagster
telemetry:
  enabled: false

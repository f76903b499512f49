# For `dagster dev -w workspace.yaml`. NAMEFRAME_WORKSPACE names the data; it is _out by default.
load_from:
  - python_module: nameframe_assets.definitions

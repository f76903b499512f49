# For `dagster dev -w workspace.yaml`. NAMEFRAME_WORKSPACE names the data; it is _out by default.
load_from:
  - python_module:
      module_name: nameframe_assets.definitions
      location_name: nameframe

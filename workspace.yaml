# For `dagster dev`. It needs DAGSTER_HOME, and reads $REDOLINE_CONFIG or ./redoline.yaml.
load_from:
  - python_module:
      module_name: dagster_redoline.code_location
      location_name: redoline

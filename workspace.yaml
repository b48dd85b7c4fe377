load_from:
  - python_module: idr_platform.definitions

"""Export presets: one YAML file per vendor layout, which `catalog` loads."""

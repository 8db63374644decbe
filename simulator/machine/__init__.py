"""The description of a machine: settings, units and presets."""

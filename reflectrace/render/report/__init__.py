"""The results of `report`, `compare`, `lessons`, `check` and `tune`, as documents."""

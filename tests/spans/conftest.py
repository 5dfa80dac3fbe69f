from tests.exporters.conftest import backend, poet  # noqa: F401 (fixtures)

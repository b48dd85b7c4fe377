from idr_platform_tests.postgres import database, postgres_server

__all__ = ["database", "postgres_server"]

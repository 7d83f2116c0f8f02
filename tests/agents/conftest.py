from shared_fixtures import ca, each_world, program, public, serve, world  # noqa: F401

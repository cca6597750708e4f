from large_fixtures import *  # noqa: F403

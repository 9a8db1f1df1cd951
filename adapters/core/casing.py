"""Field names in camelCase and in snake_case. Converting one takes microseconds, and the same few keep coming.

Cut a client's name to `MAX_FIELD_NAME` first.
"""

from functools import lru_cache

from pydantic import alias_generators

to_camel = lru_cache(maxsize=256)(alias_generators.to_camel)
to_snake = lru_cache(maxsize=256)(alias_generators.to_snake)

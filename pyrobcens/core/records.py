"""Moving a dataclass's fields into another class."""

from dataclasses import fields
from typing import Any


def fields_of(instance: Any, base: Any = None) -> dict[str, Any]:
    """The instance's fields by name, or only those of one of its bases. Nothing is copied."""
    return {field.name: getattr(instance, field.name) for field in fields(base or instance)}

"""What the OpenAPI document says of every route."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

from tenants.api import Problem

PROBLEMS = {"4XX": "The request was refused, and nothing was changed.", "503": "Try again shortly."}


class Schema(AutoSchema):
    def _is_list_view(self, serializer: Any = None) -> bool:
        """A contract that describes a whole page must not be wrapped in another."""
        return "results" not in getattr(serializer, "model_fields", ()) and super()._is_list_view(serializer)

    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        content = {"application/json": {"schema": self.resolve_serializer(Problem, direction).ref}}  # type: ignore[arg-type]
        problems = {status: {"description": meaning, "content": content} for status, meaning in PROBLEMS.items()}
        return super()._get_response_bodies(direction) | problems

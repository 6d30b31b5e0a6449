from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from artifacts.api import AnyAccept
from orchestration.registry import files
from tenants import api

REFUSALS: dict[Any, Any] = {"4XX": api.Problem}
DOCUMENT = {
    "type": "object",
    "properties": {section: {"type": "array", "items": {"type": "object"}} for section in files.SECTIONS},
}


class RegistryViewSet(api.TenantViewSet):
    content_negotiation_class = AnyAccept
    pagination_class = None

    @extend_schema(
        summary="Export agents and presets as YAML",
        description="Those named, or all if none is.",
        parameters=[OpenApiParameter(name, str, many=True) for name in ("agent", "preset")],
        responses={(200, files.MEDIA_TYPE): DOCUMENT, **REFUSALS},
        operation_id="registry_export",
    )
    def export(self, request: Request) -> HttpResponse:
        return files.export(request.query_params.getlist("agent"), request.query_params.getlist("preset"))

    @extend_schema(
        summary="Import agents and presets from YAML",
        description="Entries are matched by name. All of them are saved, or none.",
        request={files.MEDIA_TYPE: DOCUMENT},
        responses={200: files.Imported, **REFUSALS},
        operation_id="registry_import",
    )
    def load(self, request: Request) -> Response:
        return Response(files.load(self.caller, request.body).model_dump())

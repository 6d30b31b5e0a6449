from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from agents.knowledge.models import Document, Original
from tenants.middleware import caller_of


@require_safe
def download(request: HttpRequest, document_id: UUID) -> HttpResponse:
    caller_of(request)
    return attachment(get_object_or_404(Document, pk=document_id))


def attachment(document: Document) -> HttpResponse:
    """Never under its own type: an uploaded page must not run as this site."""
    content = bytes(get_object_or_404(Original, document=document).content)
    headers = {"Content-Disposition": content_disposition_header(True, document.name)}
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)

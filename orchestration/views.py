from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse

from orchestration.engine import leases


def health(request: HttpRequest) -> JsonResponse:
    if leases.serving().exists():
        return JsonResponse({"status": "ok"})
    return JsonResponse({"status": "No worker is running. Start `tutti qcluster`."}, status=503)


def home(request: HttpRequest) -> HttpResponse:
    raise NotImplementedError


def run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    raise NotImplementedError

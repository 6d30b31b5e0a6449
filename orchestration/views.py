from django.http import HttpRequest, JsonResponse

from orchestration.engine import leases


def health(request: HttpRequest) -> JsonResponse:
    if leases.serving().exists():
        return JsonResponse({"status": "ok"})
    return JsonResponse({"status": "No worker is running. Start `tutti qcluster`."}, status=503)

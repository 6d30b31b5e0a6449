from django.urls import path

from orchestration.telemetry import api, views

urlpatterns = [
    path("metrics", views.scrape, name="metrics"),
    path("runs/<uuid:run_id>/transcript/", views.transcript, name="run-transcript"),
    path("runs/<uuid:run_id>/transcript/request/", views.exact_request, name="run-request"),
    path(
        "api/v1/runs/<uuid:id>/transcript/", api.TranscriptViewSet.as_view({"get": "retrieve"}), name="api-transcript"
    ),
]

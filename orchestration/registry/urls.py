from django.urls import path

from orchestration.registry import views
from orchestration.registry.api import RegistryViewSet

urlpatterns = [
    path("api/v1/registry/", RegistryViewSet.as_view({"get": "export", "post": "load"}), name="api-registry"),
    path("registry/export/", views.export, name="registry-export"),
    path("registry/import/", views.load, name="registry-import"),
    path("registry/agents/<uuid:agent_id>/try/", views.trial, name="agent-try"),
]

from django.urls import include, path
from rest_framework.routers import SimpleRouter

from artifacts import api, views

router = SimpleRouter(use_regex_path=False)
router.register("projects", api.ProjectViewSet, "project")
router.register("artifacts", api.ArtifactViewSet, "artifact")

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("projects/", views.projects, name="projects"),
    path("projects/<uuid:project_id>/", views.project, name="project"),
    path("artifacts/<uuid:version_id>/", views.version, name="version"),
    path("artifacts/<uuid:version_id>/compare/", views.compare, name="version-compare"),
    path("artifacts/<uuid:version_id>/download/", views.download, name="version-download"),
]

from django.urls import include, path
from rest_framework.routers import SimpleRouter

from artifacts import api

router = SimpleRouter(use_regex_path=False)
router.register("projects", api.ProjectViewSet, "project")
router.register("artifacts", api.ArtifactViewSet, "artifact")

urlpatterns = [path("api/v1/", include(router.urls))]

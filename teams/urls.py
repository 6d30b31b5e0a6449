from django.urls import path

from teams.pages import projects, versions

urlpatterns = [
    path("projects/", projects.projects, name="projects"),
    path("projects/<uuid:project_id>/", projects.project, name="project"),
    path("artifacts/<uuid:version_id>/", versions.version, name="version"),
    path("artifacts/<uuid:version_id>/compare/", versions.compare, name="version-compare"),
    path("artifacts/<uuid:version_id>/download/", versions.download, name="version-download"),
]

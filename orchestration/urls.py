from django.urls import path
from django.views.generic import RedirectView

from orchestration.console import runs

urlpatterns = [
    path("", runs.home, name="home"),
    path("runs/<uuid:run_id>/", runs.run, name="run"),
    path("runs/<uuid:run_id>/changes/", runs.run_changes, name="run-changes"),
    path("runs/<uuid:run_id>/control/", runs.run_control, name="run-control"),
    path("runs/<uuid:run_id>/fork/", runs.run_fork, name="run-fork-form"),
    path("approvals/<uuid:approval_id>/", RedirectView.as_view(url="/"), name="approval"),
]

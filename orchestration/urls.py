from django.urls import path
from django.views.generic import RedirectView

urlpatterns = [path("approvals/<uuid:approval_id>/", RedirectView.as_view(url="/"), name="approval")]

from django.urls import include, path
from rest_framework.routers import SimpleRouter

from orchestration.integrations import api

router = SimpleRouter(use_regex_path=False)
router.register("events", api.FeedViewSet, "feed")
router.register("webhooks", api.WebhookViewSet, "webhook")
router.register("webhook-deliveries", api.DeliveryViewSet, "webhook-delivery")
router.register("schedules", api.ScheduleViewSet, "schedule")

urlpatterns = [path("api/v1/", include(router.urls))]

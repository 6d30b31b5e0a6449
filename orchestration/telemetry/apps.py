from django.apps import AppConfig


class TelemetryConfig(AppConfig):
    name = "orchestration.telemetry"

from django.apps import AppConfig


class LegacyConfig(AppConfig):
    name = "teams.legacy"

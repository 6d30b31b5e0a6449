"""Credentials at rest: encrypted under the installation's secret key, and never shown again."""

import base64
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django import forms
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac
from django.utils.text import capfirst, format_lazy
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminPasswordWidget


class Unreadable(Exception):
    def __init__(self) -> None:
        super().__init__("A stored credential was encrypted under another secret key. Enter it again in the admin.")


@cache
def _cipher(secret_key: str) -> Fernet:
    key = salted_hmac("tenants.vault", "", secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def seal(secret: str) -> str:
    return secret and _cipher(settings.SECRET_KEY).encrypt(secret.encode()).decode()


def reveal(sealed: str) -> str:
    try:
        return sealed and _cipher(settings.SECRET_KEY).decrypt(sealed.encode()).decode()
    except InvalidToken:
        raise Unreadable from None


class SealedField(models.TextField):
    """Holds only the sealed form, so a dump, a log line or a traceback has nothing to leak. Use `reveal` to read it."""

    def formfield(self, **options: Any) -> forms.Field:
        advice = format_lazy("{} {}", self.help_text, _("Stored encrypted. An empty field keeps any that is stored."))
        widget = UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"})
        return forms.CharField(label=capfirst(self.verbose_name), required=False, help_text=advice, widget=widget)

    def save_form_data(self, instance: models.Model, data: Any) -> None:
        if data:
            setattr(instance, self.name, seal(data))

from django.urls import path
from django.views.i18n import set_language

from tenants import views
from tenants.accounts import sso
from tenants.accounts import views as accounts

urlpatterns = [
    path("join/<str:token>/", accounts.join, name="join"),
    path("account/", accounts.account, name="account"),
    path("account/email/<token>/", accounts.confirm_email, name="confirm-email"),
    path("password/", accounts.forgotten, name="forgotten"),
    path("password/<uidb64>/<token>/", accounts.Reset.as_view(), name="reset"),
    path("sso/", sso.leave, name="sso"),
    path("sso/callback/", sso.come_back, name="sso-return"),
    path("language/", set_language, name="set_language"),
    path("tenants/<slug:slug>/switch/", views.switch, name="switch"),
]

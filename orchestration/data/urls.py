from django.urls import path

from orchestration.data import views

urlpatterns = [path("data/", views.data, name="data"), path("data/export/", views.export, name="data-export")]

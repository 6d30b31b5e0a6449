from rest_framework import serializers

from agents import actions, cards
from agents.models import Agent
from tenants.api import NamedViewSet, StrictSerializer


def _names() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(max_length=100), max_length=100, required=False)


class AgentSerializer(StrictSerializer):
    capabilities = _names()
    tools = _names()
    knowledge = _names()

    class Meta:
        model = Agent
        fields = [*cards.FIELDS, "enabled"]


class AgentViewSet(NamedViewSet):
    """Agent cards. An edit applies to the next run."""

    queryset = Agent.objects.all()
    serializer_class = AgentSerializer
    save = staticmethod(actions.save_agent)
    remove = staticmethod(actions.delete_agent)

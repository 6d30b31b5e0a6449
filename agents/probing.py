"""Testing a provider's connection. It only asks for the list of models, which costs nothing."""

from agents import providers
from agents.errors import Failure
from agents.supply import Endpoint

SHOWN = 20


async def probe(endpoint: Endpoint) -> str:
    async with providers.connect(endpoint) as client:
        names = await providers.list_models(endpoint, client)
    listed = ", ".join(names[:SHOWN])[:1000] + ", …" * (len(names) > SHOWN) or "none"
    said = f"The server answers, and lists these models: {listed}."
    if not endpoint.model and len(names) != 1:
        raise Failure(f"{said} Set the provider's model to one of them.")
    for model in filter(None, [endpoint.model, endpoint.embedding_model]):
        if model not in names:  # Azure's deployments and Ollama's short names work without being listed
            said += f" {model} is not among them: check its spelling, unless it is an alias or a deployment."
    return said

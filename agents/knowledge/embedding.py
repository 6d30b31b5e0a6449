"""Where vectors come from. Both functions block, and run in the tenant's scope."""

import math
import os
from collections.abc import Sequence

import openai

from agents import providers, supply
from agents.errors import Failure

TIMEOUT_SECONDS = 30


def model_name() -> str:
    """The active tenant's embedding model, or "" if it has none."""
    return os.environ.get("TUTTI_EMBEDDING_MODEL", "").strip()


def embed(texts: Sequence[str]) -> list[list[float]]:
    """One vector for each text, in order. Raises Failure, whose message the tenant may be shown."""
    endpoint = supply.platform()
    if not endpoint.base_url:
        raise Failure("TUTTI_EMBEDDING_MODEL needs a model server. Set OPENAI_BASE_URL.")
    key = providers.key_of(endpoint)
    try:
        with openai.OpenAI(base_url=endpoint.base_url, api_key=key, max_retries=0, timeout=TIMEOUT_SECONDS) as client:
            reply = client.embeddings.create(model=model_name(), input=list(texts), encoding_format="float")
        vectors = [list(map(float, item.embedding)) for item in sorted(reply.data, key=lambda item: item.index or 0)]
    except openai.OpenAIError as error:
        raise providers.explain(endpoint, error) from None
    except (AttributeError, TypeError, ValueError):
        raise Failure("The model server's answer holds no embeddings.") from None
    if len(vectors) != len(texts):
        raise Failure(f"The model server gave {len(vectors)} embeddings for {len(texts)} texts.")
    if not all(any(vector) and math.isfinite(sum(vector)) for vector in vectors):
        raise Failure("The model server gave an embedding that is empty, all zeros or not numbers.")
    return vectors

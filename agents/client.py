"""The `openai` client, with a short way to the one call that is made thousands of times."""

from functools import cached_property
from typing import Any

import httpx2
import openai
from openai._models import FinalRequestOptions


class Client(openai.AsyncOpenAI):
    """Its own methods work out the same address and headers for every call, which is most of what a call costs."""

    @cached_property
    def _chat(self) -> httpx2.Request:
        request = self._build_request(FinalRequestOptions(method="post", url="/chat/completions", content=b"{}"))
        del request.headers["content-length"]
        return request

    async def stream_chat(self, body: bytes) -> openai.AsyncStream[object]:
        """The chunks of a chat completion, as plain dicts. It raises what `chat.completions.create` would."""
        chat = self._chat
        headers = [*chat.headers.raw, (b"Content-Length", b"%d" % len(body))]
        content = httpx2.ByteStream(body)
        request = httpx2.Request("POST", chat.url, headers=headers, stream=content, extensions=chat.extensions)
        try:
            response = await self._client.send(request, stream=True)
            if not response.is_success:
                await response.aread()
                raise self._make_status_error_from_response(response)
        except httpx2.HTTPError as error:
            raise openai.APIConnectionError(request=request) from error
        return openai.AsyncStream(cast_to=object, response=response, client=self)


class TenantClient(Client):
    @property
    def default_headers(self) -> dict[str, Any]:
        # The stock client adds the platform's organisation, project and custom headers from the environment.
        kind = "application/json"
        return {"Accept": kind, "Content-Type": kind, "User-Agent": "Tutti", "Authorization": f"Bearer {self.api_key}"}

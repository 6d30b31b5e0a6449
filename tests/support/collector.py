"""An OTLP/HTTP receiver on loopback, which decodes what the real exporter sends."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def _spans(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            attributes = {each.key: _value(each.value) for each in [*group.resource.attributes, *span.attributes]}
            yield Span(span.name, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), attributes)


class Collector:
    def __init__(self):
        self.spans, self.raw = [], b""
        collector, lock = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                with lock:
                    collector.raw += body
                    collector.spans += _spans(body)
                self.send_response(200 if self.path == "/v1/traces" else 404)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def ancestry(self, span_id):
        """Names, from that span up to the last one whose parent did not arrive."""
        span = next((each for each in self.spans if each.id == span_id), None)
        return [span.name, *self.ancestry(span.parent)] if span else []

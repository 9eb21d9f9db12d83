"""A stand-in for a daemon, whose answers a test lists, for those that a real one seldom gives."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import error_details_pb2, status_pb2

from memhold._generated import v1

TOKEN = "memhold_" + "0" * 64
REPLIES = {
    "GetStatus": v1.GetStatusResponse(agent=v1.Agent(name="ann")),
    "Search": v1.SearchResponse(),
    "Commit": v1.CommitResponse(revision=7, results=[v1.PageResult(path="a.md", revision=7)]),
}


class ScriptedDaemon(grpc.GenericRpcHandler):
    """Each commit and search is refused for the next of `reasons`, and succeeds after the last."""

    def __init__(self, reasons=(), **replies):
        self.reasons, self.replies, self.requests = iter(reasons), REPLIES | replies, []
        self._server = grpc.server(ThreadPoolExecutor(8), handlers=[self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()

    def service(self, details):
        name = details.method.rpartition("/")[2]
        if name == "CommitStream":
            return grpc.stream_stream_rpc_method_handler(self._commit_stream)
        if name not in self.replies:
            return None

        def answer(body, context):
            request = getattr(v1, f"{name}Request").FromString(body)
            return self._answer(name, request, context).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer)

    def _commit_stream(self, bodies, context):
        for request in map(v1.CommitStreamRequest.FromString, bodies):
            reply = self._answer("Commit", request.commit, context)
            yield v1.CommitStreamResponse(tag=request.tag, committed=reply).SerializeToString()

    def _answer(self, name, request, context):
        if name in ("Commit", "Search"):
            self.requests.append(request)
            if reason := next(self.reasons, None):
                _refuse(reason, context)
        return self.replies[name]


def _refuse(reason, context):
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message="as scripted")
    status.details.add().Pack(error_details_pb2.ErrorInfo(domain="memhold", reason=reason))
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(grpc.StatusCode.UNKNOWN, status.message)

"""An issue's address, read from a server on loopback that answers as GitHub's API does."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from torch_matrix import diagnose
from torch_matrix.errors import InputError, MatrixError

ADDRESS = "https://github.com/lab/model/issues/7"
ISSUE = "/repos/lab/model/issues/7"
COMMENTS = f"{ISSUE}/comments?per_page=100"
TOKEN = "ghp_0123456789abcdef"


def post(number, author, body):
    return {"id": number, "user": {"login": author}, "body": body}


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        answers = self.server.answers.get(self.path, [(404, {}, {})])
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start():
        server = HTTPServer(("127.0.0.1", 0), Api)
        server.seen, server.answers = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def api(serve, monkeypatch):
    server = serve()
    issue = post(1, "reporter", None) | {"title": "CUDA error: no kernel image is available"}
    first = [post(2, "other", "PyTorch version: 2.1.0+cpu\nTorch not compiled with CUDA enabled")]
    server.answers = {
        ISSUE: [(200, {}, issue)],
        COMMENTS: [(200, {"Link": f'<{server.url}/page2>; rel="next"'}, first)],
        "/page2": [(200, {}, [post(3, "reporter", "torch 1.9.0+cu102, RTX 3090")])],
    }
    for name in ("GH_TOKEN", "GITHUB_SERVER_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server


@pytest.mark.parametrize("address", [ADDRESS, f"{ADDRESS}/?x=1#top", ADDRESS.partition("//")[2]])
def test_the_reporters_posts_on_every_page_are_read(api, address):
    result = diagnose(address)
    assert (result.cause, result.environment["torch"]) == ("arch_unsupported", "1.9.0")
    assert api.seen == [(path, f"Bearer {TOKEN}") for path in (ISSUE, COMMENTS, "/page2")]


def test_a_comments_address_gives_its_authors_report(api):
    assert diagnose(f"{ADDRESS}#issuecomment-2").cause == "cpu_only_build"
    with pytest.raises(InputError, match="no comment 9"):
        diagnose(f"{ADDRESS}#issuecomment-9")


def test_no_token_is_needed(api, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert diagnose(ADDRESS).cause == "arch_unsupported"
    assert {token for _, token in api.seen} == {None}


def test_a_short_rate_limit_is_waited_out(api):
    api.answers[COMMENTS].insert(0, (429, {"Retry-After": "1"}, {}))
    start = time.monotonic()
    assert diagnose(ADDRESS).cause == "arch_unsupported"
    assert time.monotonic() - start >= 1


def test_a_long_rate_limit_ends_at_once(api):
    reset = str(int(time.time()) + 1790)
    api.answers[ISSUE] = [(403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}, {})]
    with pytest.raises(MatrixError, match="rate limit is used up for another 30 min"):
        diagnose(ADDRESS)
    assert len(api.seen) == 1


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [(401, {}, "refused"), (404, {}, "no such issue"), (200, "a page", "not answer as GitHub")],
)
def test_a_refusal_names_its_cause(api, status, body, words):
    api.answers[ISSUE] = [(status, {}, body)]
    with pytest.raises(MatrixError, match=words):
        diagnose(ADDRESS)


def test_the_token_goes_to_no_other_server(api, serve):
    other = serve()
    api.answers[COMMENTS] = [(200, {"Link": f'<{other.url}/page2>; rel="next"'}, [])]
    with pytest.raises(MatrixError, match="another host"):
        diagnose(ADDRESS)
    with pytest.raises(InputError, match="not on GitHub"):
        diagnose(f"{other.url}/lab/model/issues/7")
    assert other.seen == []
    api.answers[ISSUE] = [(301, {"Location": f"{other.url}/moved"}, {})]
    with pytest.raises(InputError, match="no such issue"):
        diagnose(ADDRESS)
    assert other.seen == [("/moved", None)]


def test_a_damaged_token_is_not_printed(api, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\nx")
    with pytest.raises(MatrixError) as raised:
        diagnose(ADDRESS)
    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize("path", ["lab/model", "lab/model/issues", "../x/issues/7"])
def test_other_addresses_are_refused(api, path):
    with pytest.raises(InputError, match="not the address of an issue"):
        diagnose(f"https://github.com/{path}")
    assert api.seen == []

import hashlib
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.util.redact import (
    Redactor,
    has_credentials,
    public_parameters,
    public_variables,
    without_credentials,
)


@pytest.mark.parametrize(
    ("url", "bare"),
    [
        ("https://bob:S3cretpw99@h.test/simple", "https://h.test/simple"),
        ("https://S3cretpw99@h.test", "https://h.test"),
        ("http://bob:S3c'retpw99@h.test:18777/simple", "http://h.test:18777/simple"),
        ('http://bob:S3c"ret#pw?99@h.test/simple', "http://h.test/simple"),
        ("http://bob:S3c@retpw99@h.test/simple", "http://h.test/simple"),
        ("postgres://u:S3pw/x1234@h/db", "postgres://h/db"),
        ("https://bob@corp.test:S3c/ret/pw@99@h.test/a", "https://h.test/a"),
        ("redis://:/S3cretpw99@h:6379/0", "redis://h:6379/0"),
        ("https://bob:1234@h.test", "https://h.test"),
        ("git+https://bob:S3cretpw99@host/repo@v1", "git+https://host/repo@v1"),
        ("git+ssh://git@host:org/repo@v1", "git+ssh://host:org/repo@v1"),
        ("https://h.test/simple?token=S3cretpw99", "https://h.test/simple"),
        ("https://h.test/a?api-key=S3c'retpw99&b=1#egg=c", "https://h.test/a?b=1#egg=c"),
        ("https://h.test/a?b=1&X-Amz-Signature=S3cretpw99", "https://h.test/a?b=1"),
        ("https://h.test/t/S3cretpw99/simple", "https://h.test/simple"),
        ("https://h.test/conda/t/ab-S3cret-99", "https://h.test/conda"),
        ("https://a.test?token=S3cretpw99,https://b.test", "https://a.test,https://b.test"),
    ],
)
def test_credentials(url, bare):
    assert has_credentials(url)
    assert without_credentials(url) == bare
    assert public_variables({"DB_URL": url}) == {"DB_URL": bare}
    hidden = Redactor()(f"cannot reach '{url}', giving up")
    assert "S3" not in hidden and "***" in hidden and hidden.endswith("', giving up")


@pytest.mark.parametrize(
    "text",
    [
        "git+https://host/repo@v1",
        "host:8080/a@b",
        "http://host:8080/a@b",
        "http://[::1]:8080/a@b",
        "https://host/a:b@c",
        "https://host?mail=a@b",
        "https://host:8080?mail=a@b",
        "['http://host:8080','a@b']",
        "docker://ubuntu:jammy@sha256:0123",
        "file:///srv/a@b",
        "https://host/a?tokenizer=bert&max_tokens=5",
        "https://discuss.pytorch.org/t/cudnn-error-8",
        "https://talk.test/t/cudnn-error-8/1234",
        "https://host/t/simple/",
    ],
)
def test_innocent_urls_stay(text):
    assert not has_credentials(text)
    assert Redactor()(text) == text


@pytest.mark.parametrize(
    "url", ["x://u:S3pw/x:1234@h/db", "x://h?token=S3pw/x:1234", "x://h?sig=S3pw%2Fx%3A1234"]
)
def test_a_variables_password_is_hidden_outside_its_url_too(url):
    assert Redactor({"DB_URL": url})("bad password S3pw/x:1234") == "bad password ***"


@pytest.mark.parametrize("piece", ["://a:", "://a:b/", "?a=", "://a/t/", ":@/"])
def test_a_long_line_is_quick(piece):
    start = time.process_time()
    Redactor()(piece * 20_000 + " @")
    assert time.process_time() - start < 3


@given(st.integers(12, 60), st.integers(12, 60))
def test_the_start_or_end_of_a_secret_is_hidden_too(start, end):
    secret = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(3))
    hide = Redactor({"JOB_TOKEN": secret})
    assert hide(f"got '{secret[:start]}...{secret[-end:]}'") == "got '***...***'"


def test_parameters_that_hold_secrets_stay_apart():
    params = {"api_key": ["first-key-1234", "other-key-5678"], "eos_token": ["endoftext"], "n": [1]}
    params["url"] = ["https://ann:hunter2hunter2@h.test/a", "in-a-variable-99"]
    shown = public_parameters(params, {"MY_SECRET": "in-a-variable-99"})
    assert {name: list(values.values()) for name, values in shown.items()} == {
        "api_key": ["***", "*** (2)"],
        "url": ["https://***@h.test/a", "***"],
    }

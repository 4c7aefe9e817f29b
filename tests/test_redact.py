import hashlib
import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.spec.secrets import public_parameters, secrets_in_case, secrets_in_dotenv
from torch_matrix.util.redact import (
    Redactor,
    has_credentials,
    public_text,
    public_variables,
    secrets_in_command,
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
    hide = Redactor({"MY_SECRET": "in-a-variable-99"}, secrets_in_case(["run"], params))
    shown = public_parameters(params, hide)
    assert {name: list(values.values()) for name, values in shown.items()} == {
        "api_key": ["***", "*** (2)"],
        "url": ["https://***@h.test/a", "***"],
    }


def shown_as(words):
    return Redactor(more=secrets_in_command(words)).command(words)


COMMANDS = [
    "HF_TOKEN=@ python train.py",
    "env A=1 WANDB_API_KEY=@ python train.py",
    "bash -c 'HF_TOKEN=@ python train.py'",
    "bash -lc 'export MY_KEY=@;python train.py'",
    """sh -c 'cd a && python b.py --hub-token "@"|tee log'""",
    """ssh box "bash -c 'DB_PASSWORD=@ ./go'" """,
    "HF_TOKEN_READ=@ python train.py",
    "python train.py --token @ --epochs 2",
    "python train.py --api-key=@",
    "python train.py --apiKey @",
    "python train.py +logger.api_key=@",
    "python train.py --opts WANDB.API_KEY @",
    "python train.py --env=HF_TOKEN=@",
    "lm_eval --model_args pretrained=gpt2,token=@,dtype=half",
    """python train.py --config '{"lr": 1, "client_secret": "@"}'""",
    """python -c 'login(token="@")'""",
    """python -c 'os.environ["HF_TOKEN"] = "@"'""",
    "bash -c 'wandb login --relogin @ && python train.py'",
    "curl -H 'Authorization: Bearer @' host",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("secret", ["q7Zt0-wMk2_Lp93x", "quietmeadowlark", "x9f2k"])
def test_a_secret_in_a_command_is_hidden_and_nothing_else_is(command, secret):
    words = shlex.split(command.replace("@", secret))
    assert shown_as(words) == shlex.split(command.replace("@", "***"))
    assert Redactor(more=secrets_in_command(words))(f"got ['{secret}']") == "got ['***']"


@pytest.mark.parametrize(
    "arguments",
    [
        "--max-tokens 512 --max_new_tokens=100000000 --tokens-per-sample 2048",
        "--tokenizer bert-base-uncased --tokenizer_name=meta-llama/Llama-2-7b-hf",
        "--eos-token '</s>' --pad_token '<|endoftext|>' --placeholder_token sksdoggie",
        "--token-type sentencepiece --token-dropout 0.15 --token-pooling attention",
        "--monitor-key val/top1_accuracy --sort-key source_length model.first_stage_key=image",
        "--token-file secrets/hub.txt --api-key ~/.keys/openai --key server.pem",
        "--use-auth-token true --no-auth imagenet1k --pass-through everything",
        "MAX_TOKENS=10000000 TOKENIZERS_PARALLELISM=false EOS_TOKEN=endoftext",
        """bash -c 'HF_TOKEN=$MY_TOKEN python train.py --token "$(cat file)"'""",
        "python -c 'login(token=arguments.token)'",
        "--resume 3f786850e387550fdab836ed7e6dc881de23001b --repo ssh://host/a --author someone",
    ],
)
def test_ordinary_settings_are_no_secrets(arguments):
    assert secrets_in_command(shlex.split(arguments)) == set()


def test_a_short_word_is_hidden_only_where_it_stands_as_a_secret():
    words = ["go", "--password", "test", "--split", "test"]
    assert shown_as(words) == ["go", "--password", "***", "--split", "test"]
    hide = Redactor(more=secrets_in_command(words))
    assert hide("(password='test', split='test')") == "(password='***', split='test')"


@given(st.text(st.characters(min_codepoint=32, max_codepoint=255), max_size=12))
def test_a_password_of_any_characters_is_hidden_however_it_is_quoted(middle):
    secret = f"Qz7{middle}w4Kx9"
    direct = ["go", "--password", secret]
    for words in (direct, ["bash", "-c", shlex.join(direct)], ["go", f"db.password={secret}"]):
        shown = " ".join(shown_as(words)) + Redactor(more=[secret])(repr([secret]))
        assert "Qz7" not in shown and "w4Kx9" not in shown


def test_a_parameter_is_a_secret_where_it_fills_a_secret_option():
    params = {"who": ["ann-8f3k2m9x"], "size": ["base-patch16"]}
    assert secrets_in_case(["go", "--token", "{who}", "{size}"], params) == {"ann-8f3k2m9x"}


def test_a_message_that_quotes_a_command_hides_its_secret():
    shown = public_text("`env` should be a mapping, not 'HF_TOKEN=q7Zt0wMk2Lp93x'")
    assert shown == "`env` should be a mapping, not 'HF_TOKEN=***'"


DOTENV = """\
HF_TOKEN=first-9x2k4m7q  # Mine.
export DB_PASSWORD="two words"
DB_URL=postgres://ann:p4ss-w0rd@db/runs
HOOK=https://chat.test/hooks/Zk29xLq07mWb41RtYc83
MODEL=meta-llama/Llama-2-7b-hf
MAX_TOKENS=40960000
MODEL_REVISION=3f786850e387550fdab836ed7e6dc881de23001b
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_secrets_of_a_dotenv(tmp_path, encoding, newline):
    (tmp_path / ".env").write_text(DOTENV, encoding, newline=newline)
    (tmp_path / ".env.example").write_text("HF_TOKEN=put-yours-here")
    (tmp_path / "old.env").mkdir()
    expected = {"first-9x2k4m7q", "two words", "p4ss-w0rd", "Zk29xLq07mWb41RtYc83"}
    assert secrets_in_dotenv(tmp_path) == expected

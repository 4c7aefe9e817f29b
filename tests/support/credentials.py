"""Files that hold a credential, and files that only seem to. Model-labelled.

Every value is drawn at random, so that none is real and no scanner trips over this file.
"""

# ruff: noqa: E501

import json
import random
import string

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
BASE64 = ALNUM + "+/"


def samples(seed: int) -> tuple[dict[str, str | bytes], dict[str, str | bytes]]:
    """Return the files with a credential and the innocent ones, each by its path."""
    rng = random.Random(seed)

    def text(length: int, letters: str = ALNUM) -> str:
        return "".join(rng.choices(letters, k=length))

    def uuid() -> str:
        return "-".join(text(length, HEX) for length in (8, 4, 4, 4, 12))

    def lines(count: int, line) -> str:
        return "".join(f"{line(number)}\n" for number in range(count))

    def pem(kind: str) -> str:
        body = lines(12, lambda _: text(64, BASE64))
        return f"-----BEGIN {kind}-----\n{body}-----END {kind}-----\n"

    def notebook(source: str, output: dict) -> str:
        cell = {"cell_type": "code", "id": text(8, HEX), "source": [source], "outputs": [output]}
        return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)

    hf = "hf_" + text(34, string.ascii_letters)
    aws = "AKIA" + text(16, string.ascii_uppercase + "234567")
    guilty = {
        ".env": f"DEBUG=1\nHF_TOKEN={hf}\n",
        ".envrc": f'export WANDB_API_KEY="{text(40, HEX)}"\n',
        "wandb/settings": f"[default]\nentity = lab\napi_key = {text(40, HEX)}\n",
        ".dvc/config.local": (
            f"['remote \"store\"']\n    access_key_id = {text(20).upper()}\n"
            f"    secret_access_key = {text(40, BASE64)}\n"
        ),
        "clearml.conf": (
            "api {\n  web_server: https://app.clear.ml\n  credentials {\n"
            f'    "access_key" = "{text(20).upper()}"\n    "secret_key" = "{text(50)}"\n  }}\n}}\n'
        ),
        "secrets/openai.txt": f"sk-proj-{text(74)}T3BlbkFJ{text(74)}\n",
        "kaggle.json": json.dumps({"username": "ada", "key": text(32, HEX)}),
        ".netrc": f"machine api.wandb.ai\n  login user\n  password {text(40, HEX)}\n",
        ".s3cfg": f"[default]\naccess_key = {text(20).upper()}\nsecret_key = {text(40, BASE64)}\n",
        "rclone.conf": f"[box]\ntype = sftp\nhost = box.lab\nuser = ada\npass = {text(38)}\n",
        "hub": hf,
        "wandb_key": text(40, HEX) + "\n",
        "aws/credentials": (
            f"[default]\naws_access_key_id = {aws}\naws_secret_access_key = {text(40, BASE64)}\n"
        ),
        "deploy/cluster": pem("OPENSSH PRIVATE KEY"),
        "gcp-4f1a.json": json.dumps({"type": "service_account", "private_key": pem("PRIVATE KEY")}),
        ".pypirc": f"[pypi]\nusername = __token__\npassword = pypi-AgEIcHlwaS5vcmc{text(70)}\n",
        ".git-credentials": f"https://ada:ghp_{text(36)}@github.com\n",
        "pip.conf": f"[global]\nindex-url = https://ci:{text(14)}@pkgs.lab/simple\n",
        ".comet.config": f"[comet]\napi_key={text(25)}\nworkspace=lab\n",
        "conf/local/db.yaml": f"db:\n  host: db.lab\n  user: ada\n  password: Winter{text(3)}!7\n",
        "local_settings.py": f'ANTHROPIC = "sk-ant-api03-{text(93)}AA"\nBATCH = 4\n',
        "run_private.sh": f"#!/bin/sh\npython train.py --hub-token {hf}\n",
        "docker-config.json": json.dumps({"auths": {"ghcr.io": {"auth": text(56)}}}, indent=2),
        "kubeconfig": f"users:\n- name: ada\n  user:\n    token: {text(64)}\n",
        ".pgpass": f"db.lab:5432:runs:ada:{text(16)}\n",
        "scratch.ipynb": notebook(f'login(token="{hf}")', {"text": ["Login successful"]}),
        "notify.txt": (
            f"https://hooks.slack.com/services/T{text(8).upper()}/B{text(10).upper()}/{text(24)}\n"
        ),
        "windows/keys.env": f"OPENAI_API_KEY=sk-{text(48)}\r\n".encode("utf-16"),
        ".npmrc": f"//registry.npmjs.org/:_authToken={uuid()}\n",
        ".boto": f"[Credentials]\ngs_oauth2_refresh_token = 1//0{text(60)}\n",
        ".databrickscfg": f"[DEFAULT]\nhost = https://x.cloud.databricks.com\ntoken = dapi{text(32, HEX)}\n",
        ".streamlit/secrets.toml": '[db]\nuser = "ada"\npassword = "correct horse battery"\n',
        "neptune.sh": f"export NEPTUNE_API_TOKEN='eyJhcGlf{text(120)}=='\n",
        ".cdsapirc": f"url: https://cds.climate.copernicus.eu/api/v2\nkey: 123456:{uuid()}\n",
        ".synapseConfig": f"[authentication]\nauthtoken = eyJ0eXAi{text(30)}.eyJ{text(80)}.{text(60)}\n",
        "azure.txt": f"DefaultEndpointsProtocol=https;AccountName=lab;AccountKey={text(86, BASE64)}==;EndpointSuffix=core.windows.net\n",
        "accessKeys.csv": f"Access key ID,Secret access key\nAKIA{text(16, string.ascii_uppercase)},{text(40, BASE64)}\n",
        "client_secret_1.json": json.dumps(
            {
                "installed": {
                    "client_id": "1-a.apps.googleusercontent.com",
                    "client_secret": "GOCSPX-" + text(28),
                }
            }
        ),
        ".modal.toml": f'[default]\ntoken_id = "ak-{text(22)}"\ntoken_secret = "as-{text(22)}"\n',
        "settings.xml": f"<server><username>ada</username><password>{text(14)}</password></server>\n",
        ".my.cnf": "[client]\nuser=ada\npassword=sunflower\n",
        "terraform.tfvars": f'region = "eu"\ndo_token = "dop_v1_{text(64, HEX)}"\n',
        ".passwd-s3fs": f"{text(20).upper()}:{text(40, BASE64)}\n",
        "telegram.cfg": f"bot = 61234{text(5, string.digits)}:AA{text(33)}\nchat = 12\n",
        ".condarc": f"channels:\n  - https://conda.lab/t/ad-{uuid()}/team\n",
        ".ngc/config": f"[CURRENT]\napikey = {text(84)}\nformat_type = ascii\n",
        "keys.txt": f"# my keys\nopenai sk-{text(48)}\n",
        "notes/wandb.md": f"Run this first:\n\n    wandb login {text(40, HEX)}\n",
        ".git/config": f'[remote "origin"]\n\turl = https://oauth2:glpat-{text(20)}@gitlab.lab/a/b.git\n',
        "mlflow.env": "MLFLOW_TRACKING_USERNAME=ada\nMLFLOW_TRACKING_PASSWORD=tulip-garden\n",
        "get.sh": f'curl -H "Authorization: Bearer {text(40)}" https://data.lab/x\n',
        ".vault-token": "hvs." + text(90),
        "ssh.bat": f"set ROBOFLOW_KEY={text(20)}\r\n",
    }
    innocent = {
        "data/answers.key": lines(50, lambda n: f"q{n} {rng.choice('ABCD')}"),
        "data/train.env": lines(30, lambda n: f"{n} {rng.random():.5f} {rng.random():.5f}"),
        "configs/train.env": "LR=3e-4\nMAX_TOKENS=512\nTOKENIZER=bert-base-uncased\n",
        ".env.example": "HF_TOKEN=<your token>\nWANDB_API_KEY=\nOPENAI_API_KEY=your_key_here\n",
        "data/SHA256SUMS": lines(20, lambda n: f"{text(64, HEX)}  shard-{n}.tar"),
        "data/train.md5": text(32, HEX) + "\n",
        "REVISION": text(40, HEX) + "\n",
        "data/images.dvc": f"outs:\n- md5: {text(32, HEX)}.dir\n  size: 1234\n  path: images\n",
        "poetry.lock": (
            '[[package]]\nname = "tiktoken"\nversion = "0.7.0"\n'
            f'files = [{{file = "tiktoken-0.7.0.tar.gz", hash = "sha256:{text(64, HEX)}"}}]\n'
        ),
        "package-lock.json": json.dumps(
            {"js-tokens": {"version": "4.0.0", "integrity": f"sha512-{text(86, BASE64)}=="}},
            indent=2,
        ),
        "plots.ipynb": notebook("plt.show()", {"data": {"image/png": text(9000, BASE64)}}),
        "model/tokenizer_config.json": json.dumps(
            {"eos_token": "</s>", "pad_token": "[PAD]", "unk_token": "<|endoftext|>"}, indent=2
        ),
        "model/vocab.json": json.dumps({"password": 9712, "secret": 3200, "token": 1190}),
        "data/nuscenes/sample.json": json.dumps(
            [{"token": text(32, HEX), "scene_token": text(32, HEX)} for _ in range(40)], indent=0
        ),
        "data/ner.jsonl": lines(40, lambda n: json.dumps({"token": "Washington", "tag": n})),
        "data/index.csv": "key,label\n" + lines(40, lambda n: f"{text(32, HEX)},{n}"),
        "data/story.txt": "He told her the secret: nobody was home.\nThe password was lost.\n",
        "data/reads.fasta": ">read1\n" + text(300, "ACGT") + "\n",
        "weights.pt": b"PK\x03\x04\x00\x00" + rng.randbytes(4000),
        "certs/ca.pem": pem("CERTIFICATE"),
        "id_ed25519.pub": f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5{text(48, BASE64)} ada@lab\n",
        "new_module.py": (
            'token = os.environ["HF_TOKEN"]\npassword = getpass()\napi_key = args.api_key\n'
            'def f(secret: str, pad_token="<pad>"): return secret\n'
        ),
        "outputs/config.yaml": (
            "api_key: ${oc.env:WANDB_API_KEY}\ntoken: null\nuse_auth_token: true\n"
            "sort_key: source_length\ntoken_file: ~/.cache/huggingface/token\n"
        ),
        "mlruns/0/meta.yaml": f"run_id: {text(32, HEX)}\nartifact_uri: file:///tmp/mlruns/0\n",
        "wandb/offline/settings": "[default]\nentity = lab\nproject = vision\nmode = offline\n",
        "logs/train.log": lines(30, lambda n: f"step {n} tokens: 4096 loss/token: 2.{n}"),
        "secrets/README.md": "Put your key in openai.txt, as `OPENAI_API_KEY=...`.\n",
        "data/token": "the\nof\nand\n",
        "data/wav.key": "".join(f"utt{n} /data/{n}.wav\n" for n in range(30)),
        "data/labels.key": "cat\n",
        "data/semcor.gold.key": "d000.s000.t000 long%3:00:02::\n",
        "sim.env": "GRAVITY=9.81\nOBS_KEY=pixels\nSEED=3\n",
        "hparams.yaml": "monitor_key: val/top1\nfirst_stage_key: jpg\ncond_stage_key: txt\ntoken_dropout: 0.1\n",
        "generation_config.json": json.dumps(
            {"bos_token_id": 50256, "decoder_start_token_id": 50258}
        ),
        "training_args.json": json.dumps({"hub_token": "<HUB_TOKEN>", "push_to_hub_token": None}),
        "wandb/run-1/wandb-metadata.json": json.dumps(
            {
                "git": {"remote": "git@github.com:a/b.git", "commit": text(40, HEX)},
                "username": "ada",
            }
        ),
        "cache/refs/main": text(40, HEX),
        "data/qa.jsonl": "".join(
            json.dumps({"q": "How do I reset my password: any tips?", "key": text(24), "user": n})
            + "\n"
            for n in range(50)
        ),
        "data/one.json": json.dumps(
            {"key": "000012345", "sha256": text(64, HEX), "url": "https://i.lab/a.jpg?w=30"}
        ),
        "data/urls.txt": "".join(
            f"https://cdn.lab/{n}.jpg?Expires=1&Signature={text(40)}\n" for n in range(60)
        ),
        "data/prot.fa": ">p\nMKAKIA"
        + text(54, "ACDEFGHIKLMNPQRSTVWY")
        + "\nASIA"
        + text(16, "ACDEFGHIKLMNPQRSTVWY")
        + "\n",
        "data/mols.smi": "CC(=O)Oc1ccccc1C(=O)O\n",
        "data/yt_ids.txt": "".join(text(11) + "\n" for _ in range(30)),
        "run_id.txt": uuid() + "\n",
        "uv.lock": f'[[package]]\nname = "secretstorage"\nsdist = {{ url = "https://f.lab/a.tar.gz", hash = "sha256:{text(64, HEX)}" }}\n',
        "tests/test_login.py": 'def test(): assert login(user="a", password="hunter2!")\n',
        "docker-compose.override.yml": "services:\n  db:\n    environment:\n      POSTGRES_PASSWORD: ${DB_PASSWORD}\n",
        "ci.yml": "env:\n  HF_TOKEN: ${{ secrets.HF_TOKEN }}\n",
        "tokenizer/merges.txt": "#version: 0.2\npass word\nse cret\n",
        "data/passkey.txt": "The pass key is 71432. Remember it.\npass_key: 71432\n",
        "results.txt": "pass@1: 0.312\npass: 120\nfail: 3\nforward_pass: 12.5ms\n",
        "data/rockyou_sample.txt": "123456\npassword\niloveyou\n",
        "known_hosts": f"github.com ssh-ed25519 AAAAC3Nz{text(60, BASE64)}\n",
    }
    return guilty, innocent

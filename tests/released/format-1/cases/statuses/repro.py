import json
import os
import time

ending = json.loads(os.environ["MATRIX_PARAMS"])["ending"]
print("::matrix::value answer=42", flush=True)
if ending == "fail":
    raise ValueError("größe")
if ending == "wrong":
    print("::matrix::wrong the sum is off")
if ending == "crash":
    os.abort()
if ending == "timeout":
    time.sleep(60)
if ending == "skipped":
    print("::matrix::skip not here")

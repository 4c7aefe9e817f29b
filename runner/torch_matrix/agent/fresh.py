"""Starts a cell's script in a new interpreter.

Usage: python fresh.py SCRATCH TESTS_FILE ARGUMENT...
"""

import sys


def main() -> None:
    scratch, tests_file, *arguments = sys.argv[1:]
    at_start = set(sys.modules)
    folder, package, _ = __file__.rsplit("/", 2)
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.insert(0, folder)
    script = __import__(f"{package}.script").script
    del sys.path[0]

    import atexit

    # The script must not find modules imported: a file of its own may have such a name.
    # Before Python 3.10, a second import of atexit would drop what the first has registered.
    # On 3.6, two copies of typing send issubclass into endless recursion.
    kept = ["warnings", "atexit", *(["typing"] if sys.version_info[:2] == (3, 6) else [])]
    for name in set(sys.modules) - at_start:
        if not name.startswith((package, "importlib")) and name not in kept:
            del sys.modules[name]
    observer = script.Observer(scratch, {})
    atexit.register(observer.write_report)  # First in, so it runs last.
    status = script.execute(arguments, observer, tests_file)
    if status == script.INTERRUPTED:
        sys.excepthook = lambda *_: None  # The traceback is printed already.
        raise KeyboardInterrupt
    sys.exit(status)


if __name__ == "__main__":
    main()

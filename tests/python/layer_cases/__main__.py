"""Usage: layer_cases BACKEND GROUP... Prints each case's result as one line of JSON."""

import json
import sys
import traceback

import vkcompile

import layer_cases

backend, *groups = sys.argv[1:]


def compile(function):
    if backend == "uncompiled":
        return function
    return vkcompile.compile(function, backend=backend, fullgraph=True)


for group in groups:
    for name, case in layer_cases.GROUPS[group].items():
        vkcompile.reset()
        try:
            result = {"result": layer_cases.run(case, compile)}
        except Exception:
            result = {"error": traceback.format_exc()}
        print(json.dumps({"group": group, "name": name, **result}), flush=True)

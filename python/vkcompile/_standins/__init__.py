"""Python that the tracer runs or traces on a program's behalf.

CPython does much of the language in C: operator dispatch, `map`, `with`, generators. Those parts
are restated here, so that the tracer can stop and resume anywhere inside them. No traceback or
report shows these frames.

Code here is traced with no guards on its globals, so it must not read any that can change.
"""

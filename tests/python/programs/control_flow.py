import contextlib
import sys

from programs import breaks, outcome, step


class Refused(ValueError):
    def __init__(self, what, code=1):
        super().__init__(f"refused {what}")
        self.code = code


def chain(error):
    return error and (
        repr(error),
        chain(error.__cause__),
        chain(error.__context__),
        error.__suppress_context__,
    )


def handlers(x):
    log = []
    for error in (None, Refused("a", 7), KeyError("k"), TypeError):
        try:
            try:
                step()
                if error is not None:
                    raise error
            except (Refused, LookupError) as caught:
                step()
                log.append((str(caught), getattr(caught, "code", None), sys.exc_info()[0]))
            else:
                log.append("fine")
            finally:
                step()
                log.append("finally")
        except TypeError as caught:
            log.append(caught.args)
    return log, sys.exception()


def chained_exceptions(x):
    def fail(how):
        try:
            {}["key"]
        except KeyError as first:
            step()
            if how == "again":
                raise
            if how == "context":
                raise Refused(how)
            raise Refused(how) from (first if how == "cause" else None)

    seen = []
    for how in ("again", "context", "cause", "none"):
        try:
            fail(how)
        except Exception as error:
            step()
            seen.append(chain(error))
    return seen


def finally_overrides(x):
    def swallow():
        for _ in range(2):
            try:
                raise Refused("x")
            finally:
                step()
                continue
        try:
            return 1
        finally:
            return x

    def check():
        assert x.ndim == 9, f"rank {x.ndim}"

    def bare():
        raise

    def wrong():
        raise 3

    return swallow(), outcome(check)[0], outcome(bare), outcome(wrong)


def exception_groups(x):
    log = []
    try:
        try:
            raise ExceptionGroup(
                "all", [ValueError(1), ExceptionGroup("in", [KeyError(2), TypeError(3)])]
            )
        except* ValueError as group:
            step()
            log.append((str(group), len(group.exceptions)))
        except* KeyError:
            raise Refused("key")
    except BaseExceptionGroup as rest:
        log.append([type(e).__name__ for e in rest.exceptions])
    try:
        raise KeyError(1)
    except* KeyError as group:
        log.append((type(group), group.message))
    return log


class Scope:
    def __init__(self, log, swallow=False):
        self.log, self.swallow = log, swallow

    def __enter__(self):
        step()
        self.log.append("enter")
        return self

    def __exit__(self, kind, error, traceback):
        step()
        self.log.append((kind, str(error), traceback is not None))
        return self.swallow


@contextlib.contextmanager
def recovering(log):
    try:
        step()
        yield "resource"
    except Refused as error:
        log.append(error.code)
    finally:
        log.append("released")


def context_managers(x):
    log = []
    with Scope(log, swallow=True), Scope(log) as inner:
        step()
        raise Refused(inner.swallow)
    with recovering(log) as resource:
        step()
        raise Refused(resource, 9)
    with contextlib.suppress(KeyError), recovering(log), contextlib.nullcontext():
        raise KeyError
    with contextlib.ExitStack() as stack:
        stack.enter_context(Scope(log))
        stack.callback(log.append, "callback")
        step()

    def wrong():
        with x.ndim:
            pass

    return log, outcome(wrong)


def generators_send_and_throw(x):
    log = []

    def echo():
        try:
            while True:
                try:
                    step()
                    log.append((yield len(log)))
                except Refused as error:
                    yield error.code
        finally:
            log.append("closed")

    stream = echo()
    early = outcome(stream.send, 1)
    seen = [next(stream), stream.send(x), stream.throw(Refused("x", 4))]
    step()
    stream.close()
    return early, seen, log, outcome(next, stream)


def generators_delegate(x):
    def inner():
        try:
            step()
            got = yield x
        except KeyError:
            got = yield "recovered"
        return got * 2

    def outer():
        first = yield from inner()
        yield from [first, 0]
        yield (yield from inner())

    stream = outer()
    seen = [next(stream), stream.send(x), next(stream), next(stream)]
    step()
    return seen, stream.throw(KeyError()), stream.send(4), list(stream)


def generator_errors(x):
    def stops():
        yield next(iter(()))

    def reenters():
        yield next(stream)

    def stubborn():
        try:
            yield
        except GeneratorExit:
            yield

    stream, other = reenters(), stubborn()
    next(other)
    return outcome(list, stops()), outcome(next, stream), outcome(other.close)


def abandoned_generator_is_closed_at_once(x):
    log = []

    def rows():
        try:
            yield from range(5)
        finally:
            log.append("closed")

    for row in rows():
        step()
        if row == 1:
            break
    log.append("after")
    return list(log)


def generator_has_its_own_handled_exception(x):
    def handling():
        try:
            raise KeyError("inside")
        except KeyError:
            yield type(sys.exception())
            step()
            yield type(sys.exception())

    stream = handling()
    return next(stream), sys.exception(), list(stream)


def iterators_outlive_the_call(x):
    def scaled():
        for k in range(3):
            yield x * k

    started, numbers = scaled(), iter(range(4))
    next(started), next(numbers)
    step()
    return started, numbers, (t + 1 for t in [x]), zip("ab", [x, x]), iter({"a": x}.values())


@breaks
def errors_from_native_code_chain(x):
    try:
        try:
            raise Refused("first")
        except Refused:
            step()
            x.view(5, 7)
    except RuntimeError as error:
        return chain(error)

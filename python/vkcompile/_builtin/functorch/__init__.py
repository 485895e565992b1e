"""The older home of `cond` and `while_loop`."""

"""Every operation, written once as a generator of requests (see `_wire`).

To add one, write it here and give it a line in `_sync.py` and in `_async.py`. Its signature
after `scope`, and its docstring, become the method's.
"""
